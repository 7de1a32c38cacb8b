"""What a head start writes into the trace, and tells the command's recorder."""

from collections.abc import Sequence

from libtrace.capture.facts import header_facts, run_folder
from libtrace.capture.linux import arrivals, probe_cache
from libtrace.capture.linux.protocol import MESSAGE, MessageKind, Ticket
from libtrace.capture.watchlist import watchlist
from libtrace.tracefile.opening import NewTrace
from libtrace.vocabulary.trace_format import DEFAULT_SIZE_LIMIT


class FirstAnswers:
    def __init__(self, pid: int, trace: NewTrace, ticket: Ticket, recorder: str) -> None:
        self._pid, self._trace, self._ticket, self._recorder = pid, trace, ticket, recorder
        self.has_admitted = False

    def open_trace(self, command: Sequence[str], fail_on: str | None) -> None:
        options = {"children": self._ticket.children, "size_limit": DEFAULT_SIZE_LIMIT, "fail_on": fail_on}
        self._trace.claim(self._pid)
        facts = header_facts(self._trace.now(), command, run_folder(None))
        self._trace.write_first("trace", {**facts, **options, "audit": "basic"})
        self._trace.write_first("launch", {"pid": self._pid})

    def answer_to(self, message: bytes) -> bytes | None:
        """None leaves it to the session. Raises OSError."""
        token, kind, *values = MESSAGE.unpack_from(message) if len(message) >= MESSAGE.size else (b"", 0)
        if token != self._ticket.token:
            return None
        if kind == MessageKind.PROBES:
            try:
                return probe_cache.answer(message[MESSAGE.size :])
            except probe_cache.UnusableCache:
                return None
        if kind != MessageKind.ARRIVAL or self.has_admitted or arrivals.obstacle(self._pid, values[0]):
            return None
        self._trace.write_first("start", arrivals.start_facts(self._pid, self._pid))
        self.has_admitted = True
        settings = arrivals.settings_for(self._pid, self._trace, self._recorder)
        return settings._replace(size_limit=DEFAULT_SIZE_LIMIT * 2**20, watched=watchlist(with_routines=False)).encode()
