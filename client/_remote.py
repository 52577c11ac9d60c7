"""HTTPS to a controller, which may be down, slow or lying."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self, TypeVar
from urllib.parse import urlsplit

import aiohttp

from cardhive.host.logs import REQUEST_ID_HEADER, request_id
from cardhive.host.problems import MAX_PROBLEM_BYTES, error_from_problem
from cardhive.host.tls import client_context
from cardhive.protocol.documents import Document, parse
from cardhive.protocol.errors import IntegrityError, InvalidInputError, UnavailableError

_Reply = TypeVar("_Reply", bound=Document)

_MAX_REPLY_BYTES = 32 * 1024 * 1024
_MAX_CONNECTIONS = 256
_ATTEMPTS = 3
_RETRY_SECONDS = 0.05
# Longer than the controller lets a request wait and run, so that its own error arrives first.
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=5)
_QUICK_TIMEOUT = aiohttp.ClientTimeout(total=45, sock_connect=5)
_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=300)


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme == "https" and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or parts.username or parts.query or parts.fragment:
        raise InvalidInputError("a controller's URL looks like https://HOST:PORT")
    return url.rstrip("/")


class Remote:
    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        self.url = checked_url(url)
        self._session = aiohttp.ClientSession(
            connector=self._connector(tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        )

    @staticmethod
    def _connector(tls: ssl.SSLContext) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(ssl=tls, limit=_MAX_CONNECTIONS)

    @classmethod
    async def open(cls, url: str, ca_pem: str | None) -> Self:
        return cls(url, await asyncio.to_thread(client_context, ca_pem))

    async def aclose(self) -> None:
        await self._session.close()

    async def call(
        self,
        method: str,
        path: str,
        reply: type[_Reply],
        body: Document | None = None,
        *,
        token: str | None = None,
        slow: bool = False,
    ) -> _Reply:
        """A broken connection costs a retry: the controller gives a repeat its first answer."""
        attempts_left = _ATTEMPTS
        while True:
            attempts_left -= 1
            try:
                timeout = _TIMEOUT if slow else _QUICK_TIMEOUT
                async with self._request(method, path, body, token, timeout) as response:
                    data = await _read(response, _MAX_REPLY_BYTES)
                break
            except _BrokenConnectionError:
                if not attempts_left:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
        try:
            return parse(reply, data, "the controller's reply")
        except InvalidInputError as error:
            raise IntegrityError(str(error)) from None

    async def stream(self, path: str, body: Document, token: str) -> AsyncIterator[bytes]:
        async with self._request("POST", path, body, token, _STREAM_TIMEOUT) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        body: Document | None,
        token: str | None,
        timeout: aiohttp.ClientTimeout,  # noqa: ASYNC109
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if serving := request_id.get():
            headers[REQUEST_ID_HEADER] = serving
        try:
            async with self._session.request(
                method,
                self.url + path,
                data=body.model_dump_json(exclude_defaults=True).encode() if body else None,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    problem = await _read(response, MAX_PROBLEM_BYTES)
                    retry_after = response.headers.get("Retry-After")
                    raise error_from_problem(response.status, problem, retry_after)
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "it does not verify")
            raise UnavailableError(f"the certificate of {self.url} is refused: {cause}") from None
        except TimeoutError:
            raise UnavailableError(f"the controller at {self.url} does not answer") from None
        except aiohttp.ClientError as error:
            cause = getattr(error, "strerror", None) or "the connection broke"
            message = f"cannot reach the controller at {self.url}: {cause}"
            raise _BrokenConnectionError(message) from None


class _BrokenConnectionError(UnavailableError):
    pass


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > limit:
            raise IntegrityError(f"the controller's reply is longer than {limit} bytes")
    return bytes(data)
