"""The SDK: verify one-time passwords and sign digests in a hive.

The names below are cardhive's whole public Python interface. docs/sdk.md shows them in use.
"""

from cardhive.client._blocking import BlockingClient
from cardhive.client._client import Client
from cardhive.client._kms.errors import DamagedError, OldEpochError, UnwrapError, WrongKeyError
from cardhive.client._kms.updatable import DataKey, KeyUpdate, WrappingKey
from cardhive.client._types import Balance, Enrolment, Key, Login, Page, Token, Verdict
from cardhive.protocol.errors import (
    CardhiveError,
    ConflictError,
    ForbiddenError,
    IntegrityError,
    InvalidInputError,
    NotFoundError,
    OutOfCreditsError,
    OverloadedError,
    UnavailableError,
)

__all__ = [
    "Balance",
    "BlockingClient",
    "CardhiveError",
    "Client",
    "ConflictError",
    "DamagedError",
    "DataKey",
    "Enrolment",
    "ForbiddenError",
    "IntegrityError",
    "InvalidInputError",
    "Key",
    "KeyUpdate",
    "Login",
    "NotFoundError",
    "OldEpochError",
    "OutOfCreditsError",
    "OverloadedError",
    "Page",
    "Token",
    "UnavailableError",
    "UnwrapError",
    "Verdict",
    "WrappingKey",
    "WrongKeyError",
]
