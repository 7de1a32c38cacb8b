"""Turns bytes into events, losing no more than the damaged records."""

import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec

from libtrace.deferred import regex
from libtrace.events import EVENT_TYPES, Damage, End, Event, Header

LONGEST_RECORD = 16 * 1024 * 1024
# Every record starts so. Inside a string the quotes would be escaped, and no nested object has this key.
RECORD_START = regex(rb'(?=\{"type":)')


class _AnyRecord(msgspec.Struct):
    type: str


_decode_any = msgspec.json.Decoder(_AnyRecord).decode
_KNOWN_TYPES = {event_type.__struct_config__.tag: event_type for event_type in EVENT_TYPES}
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def _decode_loosely(line: bytes, event_type: type[Event]) -> Event:
    """A tool may have saved 12 as "12" or as 12.0."""
    retyped = msgspec.json.decode(line, type=event_type, strict=False)
    return msgspec.json.decode(msgspec.json.encode(retyped), type=event_type)  # which also leaves no "nan"


def _salvage(line: bytes) -> Iterator[Event]:
    """A torn record has no end of line, so the next writer's record follows it on the same one."""
    for piece in RECORD_START.split(line):
        if not piece.strip():
            continue
        try:
            if event_type := _KNOWN_TYPES.get(_decode_any(piece).type):
                yield _decode_loosely(piece, event_type)
        except UNREADABLE:
            yield Damage()


class EventDecoder:
    """Takes a trace in chunks of any size.

    It learns each type from the first such record: to prepare them all would take 2% of a short run.
    """

    def __init__(self) -> None:
        self._unfinished = b""
        self._types: Any = Header | End  # with one type alone, a record would need no tag
        self._decode = msgspec.json.Decoder(self._types).decode

    def _learn_type(self, line: bytes) -> None:
        with contextlib.suppress(*UNREADABLE):
            types = self._types | _KNOWN_TYPES.get(_decode_any(line).type, Header)
            if types != self._types:
                self._types, self._decode = types, msgspec.json.Decoder(types).decode

    def _decode_unusual(self, line: bytes) -> Iterator[Event]:
        self._learn_type(line)
        try:
            yield self._decode(line)
        except UNREADABLE:
            yield from _salvage(line)

    def feed(self, chunk: bytes) -> Iterator[Event]:
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for line in lines:
            try:
                yield self._decode(line)
            except UNREADABLE:
                yield from self._decode_unusual(line)
        if len(self._unfinished) > LONGEST_RECORD:
            self._unfinished = b"?"  # the line still counts as one damaged record

    def finish(self) -> Iterator[Event]:
        return self.feed(b"\n")
