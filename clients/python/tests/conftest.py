from collections.abc import Iterator
from contextlib import closing

import pytest

import laterq
from server import Server


@pytest.fixture
def server() -> Iterator[Server]:
    with closing(Server()) as server:
        yield server


@pytest.fixture
def client(server: Server) -> Iterator[laterq.Client]:
    with laterq.Client(server.url) as client:
        yield client
