"""The client for laterq, the delayed message broker: `Client`, or `AsyncClient` for asyncio."""

from ._async_client import AsyncClient
from ._async_worker import AsyncWorker, Reject, Snooze
from ._client import Client
from ._errors import Error, NoAnswerError, ServerError
from ._json import RawJson
from ._replies import (
    Bucket,
    CancelReport,
    Change,
    DataLoss,
    DeadLetter,
    Delivery,
    GroupInfo,
    GroupTrace,
    Published,
    Readiness,
    RescheduleReport,
    ScheduleInfo,
    Settled,
    StoredMessage,
    TopicInfo,
)
from ._requests import Message
from ._worker import Worker

__all__ = [
    "AsyncClient",
    "AsyncWorker",
    "Bucket",
    "CancelReport",
    "Change",
    "Client",
    "DataLoss",
    "DeadLetter",
    "Delivery",
    "Error",
    "GroupInfo",
    "GroupTrace",
    "Message",
    "NoAnswerError",
    "Published",
    "RawJson",
    "Readiness",
    "Reject",
    "RescheduleReport",
    "ScheduleInfo",
    "ServerError",
    "Settled",
    "Snooze",
    "StoredMessage",
    "TopicInfo",
    "Worker",
]
