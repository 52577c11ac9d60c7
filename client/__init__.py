"""The SDK: verify one-time passwords and use keys in a hive.

The names below are cardhive's whole public Python interface. docs/sdk.md shows them in use.
"""

from cardhive.client._blocking import BlockingClient
from cardhive.client._client import Client
from cardhive.client._kms.errors import DamagedError, OldEpochError, UnwrapError, WrongKeyError
from cardhive.client._kms.threshold import ThresholdClient
from cardhive.client._kms.updatable import DataKey, KeyUpdate, WrappingKey
from cardhive.client._types import Balance, Call, Enrolment, Key, Login, Page, Token, Verdict
from cardhive.protocol.errors import (
    CardhiveError,
    ConflictError,
    DecryptionError,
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
    "Call",
    "CardhiveError",
    "Client",
    "ConflictError",
    "DamagedError",
    "DataKey",
    "DecryptionError",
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
    "ThresholdClient",
    "Token",
    "UnavailableError",
    "UnwrapError",
    "Verdict",
    "WrappingKey",
    "WrongKeyError",
]
