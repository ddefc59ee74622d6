"""One JSON request and its answer, from one server or from nodes that share a store."""

from collections import deque
from collections.abc import AsyncIterator, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from io import BytesIO
from ssl import SSLContext
from typing import Any
from urllib.parse import urlencode, urlsplit

import aiohttp

from ._errors import Error, NoAnswerError, ServerError
from ._json import from_json
from ._requests import merge_patch, plain, to_json
from ._retry import retry_period

CONNECT_SECONDS = 5.0
SHORTEST_TRY_SECONDS = 1.0
LONGEST_RETRY_AFTER_SECONDS = 3600
NEVER_ARRIVED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class Transport:
    def __init__(self, url: str, token: str | None, tls: SSLContext | None, timeout: float) -> None:
        #: Beginning with the one in use.
        self._urls = deque(_server_url(part.strip()) for part in url.split(","))
        if token is not None and not token.isprintable():
            raise ValueError("token: it has a control character; remove that")
        if timeout <= 0:
            raise ValueError("timeout: give more than no time")
        self.timeout = timeout
        self._tls = tls
        self._headers = {"Content-Type": "application/json", "User-Agent": "laterq-python"}
        if token is not None:
            self._headers["Authorization"] = f"Bearer {token}"
        self._session: aiohttp.ClientSession | None = None

    @property
    def url(self) -> str:
        return self._urls[0]

    async def get(self, path: str, held: float = 0, /, **query: object) -> Any:
        target = f"{path}?{urlencode(plain(query))}".removesuffix("?")
        return await self.call("GET", target, held=held)

    async def post(self, path: str, held: float = 0, /, **fields: object) -> Any:
        return await self.call("POST", path, to_json(plain(fields)), held)

    async def put(
        self, path: str, if_match: str | None, if_absent: bool, /, **fields: object
    ) -> Any:
        headers = _conditions(if_match, if_absent)
        return await self.call("PUT", path, to_json(plain(fields)), headers=headers)

    async def patch(self, path: str, if_match: str | None, fields: Mapping[str, object]) -> Any:
        headers = _conditions(if_match)
        return await self.call("PATCH", path, to_json(merge_patch(fields)), headers=headers)

    async def delete(self, path: str, if_match: str | None) -> None:
        await self.call("DELETE", path, headers=_conditions(if_match))

    async def pages(self, path: str, field: str, query: Mapping[str, object]) -> AsyncIterator[Any]:
        """The entries of a list. A page may be short, even empty, before the end."""
        cursor = None
        while True:
            page = await self.get(path, **query, cursor=cursor)
            for entry in page[field]:
                yield entry
            if (cursor := page["next"]) is None:
                return

    async def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        held: float = 0,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """`held` allows for the seconds that the server may hold the request.

        It passes over the nodes that it cannot connect to. After any other failure of a node, it
        is the next request that goes to another.
        """
        untried, seconds = list(self._urls), self.timeout
        if len(untried) > 1 and (period := retry_period.get()):
            # A node that hangs must leave time to try another.
            seconds = min(seconds, max(period / 3, SHORTEST_TRY_SECONDS))
        while True:
            url = untried.pop(0)
            try:
                return await self._exchange(url, method, path, body, seconds + held, headers)
            except Error as error:
                is_refusal = isinstance(error, ServerError) and error.code and error.status < 500
                if not is_refusal and self.url == url:
                    self._urls.rotate(-1)
                if not untried or not isinstance(error.__cause__, NEVER_ARRIVED):
                    raise

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _exchange(
        self,
        url: str,
        method: str,
        path: str,
        body: bytes | None,
        seconds: float,
        headers: Mapping[str, str] | None,
    ) -> Any:
        if self._session is None:
            # Without a limit, as long polls would use up the connections.
            connector = aiohttp.TCPConnector(limit=0, ssl=self._tls or True)
            self._session = aiohttp.ClientSession(connector=connector)
        try:
            async with self._session.request(
                method,
                f"{url}/{path}",
                # aiohttp warns of more than 1 MiB as bytes.
                data=BytesIO(body) if body and len(body) > 1 << 20 else body,
                headers={**self._headers, **(headers or {})},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_SECONDS),
            ) as response:
                return _read(url, response.status, response.headers, await response.read())
        except (aiohttp.ClientError, TimeoutError) as cause:
            error = NoAnswerError(f"no answer from {url}: {str(cause) or 'timed out'}")
            error.retryable = not isinstance(cause, aiohttp.ClientSSLError)
            # The repr of a ClientResponseError shows the request's headers, and so the token.
            raise error from (None if isinstance(cause, aiohttp.ClientResponseError) else cause)


def _server_url(url: str) -> str:
    parts = urlsplit(url)
    has_more = "@" in parts.netloc or parts.query or parts.fragment
    # The text is not repeated, as it may hold a password.
    if has_more or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("url: write each like http://127.0.0.1:7460, with no user name or query")
    return url.rstrip("/")


def _read(url: str, status: int, headers: Mapping[str, str], reply: bytes) -> Any:
    try:
        answer: Any = None if status == 204 else from_json(reply)
        if 200 <= status < 300:
            return {**answer, "etag": headers["ETag"]} if "ETag" in headers else answer
        error = ServerError(status, answer["code"], str(answer["detail"]))
    except (ValueError, TypeError, KeyError, RecursionError) as cause:
        detail = f"cannot read the answer of {url} (status {status}): {reply[:80]!r}"
        error = ServerError(status, None, detail)
        error.__cause__ = cause
    error.retry_after = _retry_after(headers.get("Retry-After", "0"))
    raise error


def _conditions(if_match: str | None, if_absent: bool = False) -> dict[str, str]:
    headers = {"If-None-Match": "*"} if if_absent else {}
    return headers if if_match is None else {**headers, "If-Match": if_match}


def _retry_after(header: str) -> timedelta:
    """Seconds or a date. Anything else asks for no wait."""
    try:
        if header.isdecimal():
            seconds = float(header)
        else:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError, OverflowError):
        seconds = 0
    return timedelta(seconds=min(max(seconds, 0), LONGEST_RETRY_AFTER_SECONDS))
