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
    DeadCount,
    DeadLetter,
    DeadSummary,
    Delivery,
    Event,
    GroupInfo,
    GroupTrace,
    Published,
    Readiness,
    RescheduleReport,
    RotatedSecret,
    ScheduleInfo,
    Settled,
    StoredMessage,
    Tenant,
    TopicInfo,
)
from ._requests import Message, Where
from ._worker import Worker

__all__ = [
    "AsyncClient",
    "AsyncWorker",
    "Bucket",
    "CancelReport",
    "Change",
    "Client",
    "DataLoss",
    "DeadCount",
    "DeadLetter",
    "DeadSummary",
    "Delivery",
    "Error",
    "Event",
    "GroupInfo",
    "GroupTrace",
    "Message",
    "NoAnswerError",
    "Published",
    "RawJson",
    "Readiness",
    "Reject",
    "RescheduleReport",
    "RotatedSecret",
    "ScheduleInfo",
    "ServerError",
    "Settled",
    "Snooze",
    "StoredMessage",
    "Tenant",
    "TopicInfo",
    "Where",
    "Worker",
]
