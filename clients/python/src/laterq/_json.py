"""Reading a reply so that a body which Python cannot parse costs no other."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[^\s"\[\]{}:,]+|\S')
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}


@dataclass(frozen=True)
class RawJson:
    """A body that `json` cannot read: it has an overlong integer, or is nested too deeply."""

    #: As it was sent.
    text: str = field(repr=False)
    reason: str

    def __str__(self) -> str:
        return self.text


def from_json(reply: bytes) -> Any:
    try:
        return json.loads(reply)
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError):
        return _with_bodies_apart(reply.decode())


def _with_bodies_apart(reply: str) -> Any:
    """Parses the reply with an index in the place of each body, and each body on its own."""
    pieces, bodies, copied = [], list[object](), 0
    for start, end in _json_bodies(reply):
        pieces += [reply[copied:start], str(len(bodies))]
        copied = end
        try:
            bodies.append(json.loads(reply[start:end]))
        except (ValueError, RecursionError) as error:
            bodies.append(RawJson(reply[start:end], str(error)))

    def put_back(fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("body"), int):
            fields["body"] = bodies[fields["body"]]
        return fields

    return json.loads("".join([*pieces, reply[copied:]]), object_hook=put_back)


def _json_bodies(reply: str) -> Iterator[tuple[int, int]]:
    """Where the values of `body` lie that are no strings, as that of a header would be."""
    before, start, depth = ("", ""), 0, 0
    for token in _TOKEN.finditer(reply):
        text = token[0]
        if depth or (before == ('"body"', ":") and not text.startswith('"')):
            if not depth:
                start = token.start()
            depth += _DEPTH.get(text, 0)
            if not depth:
                yield start, token.end()
        before = (before[1], text)
