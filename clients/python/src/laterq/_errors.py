"""Why a call failed. An argument that cannot be sent at all is a ValueError or a TypeError."""

from datetime import timedelta


class Error(Exception):
    """A call to the server failed."""

    #: Whether the same call may succeed later.
    retryable = False
    #: How long the answer's `Retry-After` asked to wait before that.
    retry_after = timedelta(0)


class ServerError(Error):
    """The answer was a refusal. `code` is None if it was not laterq's, as a proxy's error page."""

    def __init__(self, status: int, code: str | None, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.retryable = status in (429, 502, 503, 504, 507)

    def __str__(self) -> str:
        return self.detail


class NoAnswerError(Error):
    """The connection failed, broke or timed out. The request may or may not have been applied."""

    retryable = True
