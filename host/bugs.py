"""Reporting an exception that nobody expected."""

import traceback


def describe_bug(error: BaseException) -> str:
    """Where a bug struck, without its message, which may quote a secret as a KeyError's does."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{type(error).__qualname__} at:\n{frames.rstrip()}"
