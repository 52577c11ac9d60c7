"""One application's PKCS #11 library: it takes a request, and gives the response."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from cardhive.client._client import Client
from cardhive.client._pkcs11 import wire
from cardhive.client._pkcs11.calls import Call
from cardhive.client._pkcs11.catalogue import Catalogue
from cardhive.client._pkcs11.codes import RefusalError, Result, Use
from cardhive.client._pkcs11.creation import Creation
from cardhive.client._pkcs11.crypto import Crypto
from cardhive.client._pkcs11.lookup import Lookup
from cardhive.client._pkcs11.sessions import SLOT, Sessions
from cardhive.client._pkcs11.slot import Slot
from cardhive.client._pkcs11.store import Store
from cardhive.client._tenant import TenantFolder
from cardhive.host.bugs import describe_bug
from cardhive.protocol.errors import (
    CardhiveError,
    ForbiddenError,
    NotFoundError,
    OutOfCreditsError,
    OverloadedError,
)

HANDSHAKE = b"PRIVATE-GNOME-KEYRING-PKCS11-PROTOCOL-V-1"
MAX_MESSAGE_BYTES = 8 * 1024 * 1024

_Handlers = dict[Call, Callable[..., Awaitable[object]]]
_RESULTS: dict[type[CardhiveError], Result] = {
    NotFoundError: Result.KEY_HANDLE_INVALID,
    ForbiddenError: Result.FUNCTION_REJECTED,
    OutOfCreditsError: Result.FUNCTION_REJECTED,
    OverloadedError: Result.FUNCTION_FAILED,
}

_log = logging.getLogger(__name__)


class Library:
    """Any number of `answer`s may be under way."""

    def __init__(self, tenant: Path, context: str, version: int) -> None:
        self._tenant, self._context, self._version = tenant, context, version
        self._stack = AsyncExitStack()
        self._handlers: _Handlers = {Call.INITIALIZE: self._initialize}
        self._sessions: Sessions | None = None

    async def aclose(self) -> None:
        self._handlers, self._sessions = {}, None
        await self._stack.aclose()

    async def answer(self, message: bytes, *, cut: bool = False) -> bytes:
        """With `cut`, the message is only the start of one that was too long."""
        try:
            request = wire.Request(message, self._version)
            call = request.call()
            if call not in self._handlers:
                raise RefusalError(Result.CRYPTOKI_NOT_INITIALIZED)
            if cut:
                raise self._too_long(call, request)
            value = await self._handlers[call](*request.arguments(call.request))
            values = value if isinstance(value, tuple) else () if value is None else (value,)
            return wire.response(call, values)
        except RefusalError as refusal:
            result, cause = refusal.result, refusal.cause
        except CardhiveError as error:
            known = (result for kind, result in _RESULTS.items() if isinstance(error, kind))
            result, cause = next(known, Result.DEVICE_ERROR), str(error)
        except Exception as error:  # The application would die with us, of SIGPIPE.
            result, cause = Result.GENERAL_ERROR, f"there is a bug: {describe_bug(error)}"
        if cause:
            _log.warning("CKR_%s: %s", result.name, cause)
        return wire.response(Call.ERROR, [result])

    def _too_long(self, call: Call, request: wire.Request) -> RefusalError:
        if self._sessions and call.request.startswith("uay"):
            self._sessions.abandon_operations(*request.arguments("u", whole=False))
        cause = f"a call has at most {MAX_MESSAGE_BYTES} bytes: pass long data in parts"
        return RefusalError(Result.DEVICE_MEMORY, cause)

    async def _initialize(self, handshake: bytes, _has_reserved: int, _reserved: bytes) -> None:
        """It sends nothing to the controller, so a server can start while the hive is down."""
        if handshake != HANDSHAKE:
            raise RefusalError(Result.GENERAL_ERROR, "the caller is not p11-kit")
        del self._handlers[Call.INITIALIZE]
        tenant = await asyncio.to_thread(TenantFolder(self._tenant).read_tenant)
        client = await self._stack.enter_async_context(Client(self._tenant, context=self._context))
        catalogue = Catalogue(client, Store(self._tenant))
        self._sessions = sessions = Sessions(catalogue)
        self._stack.push_async_callback(sessions.close_all, SLOT)
        self._handlers = {
            Call.FINALIZE: self.aclose,
            **_about(Slot(tenant, sessions, self._version), sessions),
            **_objects(Lookup(catalogue, sessions), Creation(catalogue, sessions)),
            **_cryptography(Crypto(catalogue, sessions)),
        }


def _about(slot: Slot, sessions: Sessions) -> _Handlers:
    return {
        Call.GET_INFO: slot.library_info,
        Call.GET_SLOT_LIST: slot.slots,
        Call.GET_SLOT_INFO: slot.slot_info,
        Call.GET_TOKEN_INFO: slot.token_info,
        Call.GET_MECHANISM_LIST: slot.mechanisms,
        Call.GET_MECHANISM_INFO: slot.mechanism_info,
        Call.OPEN_SESSION: sessions.open,
        Call.CLOSE_SESSION: sessions.close,
        Call.CLOSE_ALL_SESSIONS: sessions.close_all,
        Call.GET_SESSION_INFO: sessions.info,
        Call.LOGIN: sessions.login,
        Call.LOGOUT: sessions.logout,
    }


def _objects(lookup: Lookup, creation: Creation) -> _Handlers:
    return {
        Call.GENERATE_KEY_PAIR: creation.generate,
        Call.CREATE_OBJECT: creation.create,
        Call.DESTROY_OBJECT: lookup.destroy,
        Call.GET_ATTRIBUTE_VALUE: lookup.read,
        Call.SET_ATTRIBUTE_VALUE: lookup.change,
        Call.FIND_OBJECTS_INIT: lookup.start,
        Call.FIND_OBJECTS: lookup.next,
        Call.FIND_OBJECTS_FINAL: lookup.end,
    }


def _cryptography(crypto: Crypto) -> _Handlers:
    return {
        Call.SIGN_INIT: partial(crypto.start, Use.SIGN),
        Call.SIGN: partial(crypto.whole, Use.SIGN),
        Call.SIGN_UPDATE: partial(crypto.update, Use.SIGN),
        Call.SIGN_FINAL: partial(crypto.final, Use.SIGN),
        Call.VERIFY_INIT: partial(crypto.start, Use.VERIFY),
        Call.VERIFY: crypto.verify,
        Call.VERIFY_UPDATE: partial(crypto.update, Use.VERIFY),
        Call.VERIFY_FINAL: crypto.verify_final,
        Call.DIGEST_INIT: partial(crypto.start, Use.DIGEST),
        Call.DIGEST: partial(crypto.whole, Use.DIGEST),
        Call.DIGEST_UPDATE: partial(crypto.update, Use.DIGEST),
        Call.DIGEST_FINAL: partial(crypto.final, Use.DIGEST),
        Call.ENCRYPT_INIT: partial(crypto.start, Use.ENCRYPT),
        Call.ENCRYPT: partial(crypto.whole, Use.ENCRYPT),
        Call.DECRYPT_INIT: partial(crypto.start, Use.DECRYPT),
        Call.DECRYPT: partial(crypto.whole, Use.DECRYPT),
        Call.DERIVE_KEY: crypto.derive,
        Call.DERIVE_KEY_2: crypto.derive_2,
        Call.SEED_RANDOM: crypto.seed_random,
        Call.GENERATE_RANDOM: crypto.random,
    }
