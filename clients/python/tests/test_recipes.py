"""Runs the snippets of docs/guides/recipes.md, as they stand there, on the test clock."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any

import pytest

import laterq
from server import Server, eventually
from support import snippets

START = datetime(2040, 3, 1, tzinfo=UTC)
DAY = timedelta(days=1)
TABLES = """
CREATE TABLE members (user PRIMARY KEY, until);
CREATE TABLE refunds (id PRIMARY KEY, state);
CREATE TABLE handled (id PRIMARY KEY);
CREATE TABLE users (id PRIMARY KEY, points);
INSERT INTO users VALUES ('ann', 0);
"""


class Kitchen:
    """Supplies what the recipes call "your own code"."""

    def __init__(self, url: str, client: laterq.Client, cleanup: ExitStack) -> None:
        self.client = client
        self.db = cleanup.enter_context(
            closing(sqlite3.connect(":memory:", check_same_thread=False))
        )
        self.db.executescript(TABLES)
        self._page = snippets("recipes.md", url)
        self._cleanup = cleanup
        self._notes: list[tuple[str, str]] = []
        client.set_clock(START)

    def cook(self, heading: str, **own_code: Callable[..., object]) -> Any:
        names: dict[str, Any] = {"db": self.db, "notify": self._notify, **own_code}
        exec(self._page["# Recipes"] + self._page[heading], names)
        self._cleanup.enter_context(names["worker"])
        eventually(lambda: [topic for topic in self.client.topics() if topic.groups])
        return SimpleNamespace(**names)

    def after(self, time: timedelta | str | datetime) -> list[tuple[str, str]]:
        """Moves the clock, lets the worker finish what is due, and gives the new notifications."""
        if isinstance(time, datetime):
            self.client.set_clock(time)
        else:
            self.client.advance_clock(time)
        eventually(lambda: (group := self.group()).ready + group.leased == 0)
        notes, self._notes = self._notes, []
        return notes

    def group(self) -> laterq.GroupInfo:
        return next(self.client.topics()).groups[0]

    def rows(self, table: str) -> dict[str, object]:
        return dict(self.db.execute(f"SELECT * FROM {table}"))

    def _notify(self, user: str, text: str) -> None:
        self._notes.append((user, text))


@pytest.fixture
def kitchen(server: Server, client: laterq.Client) -> Iterator[Kitchen]:
    with ExitStack() as cleanup:
        yield Kitchen(server.url, client, cleanup)


def test_every_recipe_has_a_test() -> None:
    assert len(snippets("recipes.md", "")) == sum(name.startswith("test_") for name in globals())


def test_three_days_without_login(kitchen: Kitchen) -> None:
    recipe = kitchen.cook("Three days without login")
    recipe.on_login("ann")
    recipe.on_login("bob")
    assert kitchen.after(2 * DAY) == []
    recipe.on_login("ann")
    assert kitchen.after(DAY) == [("bob", "We miss you")]
    assert kitchen.after(2 * DAY) == [("ann", "We miss you")]


def test_a_meeting_reminder(kitchen: Kitchen) -> None:
    recipe = kitchen.cook("A meeting reminder")
    for day in (9, 12):  # Daylight saving begins between them.
        recipe.on_meeting_saved("Review", "ann", datetime(2040, 3, day, 9), "America/New_York")
    recipe.on_meeting_saved("Lunch", "ann", datetime(2040, 3, 12, 8, 50), "America/New_York")
    recipe.on_meeting_cancelled("Lunch")
    assert [it.due_at for it in kitchen.client.messages("meetings")] == [
        datetime(2040, 3, 12, 12, 45, tzinfo=UTC)
    ]
    assert kitchen.after(datetime(2040, 3, 12, 12, 40, tzinfo=UTC)) == []
    assert kitchen.after("5m") == [("ann", "Review starts at 09:00")]

    recipe.on_meeting_saved("Missed", "ann", datetime(2040, 3, 13, 9), "Asia/Shanghai")
    assert kitchen.after(DAY) == []
    assert kitchen.group().dead == 1


def test_a_review_request(kitchen: Kitchen) -> None:
    recipe = kitchen.cook("A review request after 24 hours")
    recipe.on_delivered("A-1", "ann")
    recipe.on_delivered("A-2", "bob")
    assert kitchen.after("23h 50m") == []
    recipe.on_delivered("A-1", "ann")
    recipe.on_reviewed("A-2")
    assert kitchen.after("40m") == [("ann", "How was A-1?")]
    assert kitchen.after(2 * DAY) == []


def test_membership_expiry(kitchen: Kitchen) -> None:
    recipe = kitchen.cook("Membership expiry")
    recipe.on_paid_until("ann", START + 30 * DAY)
    assert kitchen.after(23 * DAY) == [("ann", "Your membership ends in a week")]

    # She renews when the expiry is due and not yet handled.
    kitchen.client.pause("memberships", "members")
    kitchen.client.advance_clock(7 * DAY)
    recipe.on_paid_until("ann", START + 60 * DAY)
    kitchen.client.resume("memberships", "members")
    assert kitchen.after("1s") == []
    assert "ann" in kitchen.rows("members")
    assert len(kitchen.after(23 * DAY)) == 1
    kitchen.after(7 * DAY)
    assert kitchen.rows("members") == {}


def test_a_refund(kitchen: Kitchen) -> None:
    recipe = kitchen.cook("A refund unanswered for three days")
    recipe.on_requested("answered")
    recipe.on_requested("ignored")
    kitchen.after(2 * DAY)
    assert recipe.on_answered("answered", "refused")
    assert kitchen.rows("refunds")["ignored"] == "open"
    kitchen.after(DAY)
    assert not recipe.on_answered("ignored", "refused")
    assert kitchen.rows("refunds") == {"answered": "refused", "ignored": "approved"}


def test_payment_callbacks(kitchen: Kitchen) -> None:
    calls: list[datetime] = []

    def call_merchant(merchant: str, body: object) -> None:
        assert (merchant, body) == ("shop", {"payment": "P-1"})
        calls.append(kitchen.client.now())
        if len(calls) <= 12:
            raise ConnectionError

    recipe = kitchen.cook("Payment callbacks retried for a day", call_merchant=call_merchant)
    recipe.on_payment("shop", "P-1")
    for attempts, wait in enumerate(["0s", *kitchen.group().backoff], 1):
        kitchen.after(wait)
        assert len(calls) == attempts
    assert DAY - timedelta(minutes=1) < calls[-1] - calls[0] < DAY + timedelta(minutes=10)
    assert recipe.on_merchant_repaired("shop") == 1
    kitchen.after("0s")
    assert (len(calls), kitchen.group().dead, kitchen.group().retrying) == (13, 0, 0)


def test_idempotent_consumers(kitchen: Kitchen) -> None:
    deliveries = []

    def connect() -> sqlite3.Connection:
        deliveries.append("one")
        return kitchen.db

    recipe = kitchen.cook("Idempotent consumers", connect=connect)
    recipe.on_purchase("A-1", "ann", 10)
    recipe.on_purchase("A-1", "ann", 10)
    kitchen.after("0s")
    kitchen.client.seek("points", "ledger", "earliest")
    kitchen.after("0s")
    assert (len(deliveries), kitchen.rows("users")) == (2, {"ann": 10})
