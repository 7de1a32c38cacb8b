"""Answers the recorders of one run."""

import _socket
import contextlib
import os
import resource
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from libtrace import events
from libtrace.capture.interface import FileSink
from libtrace.capture.linux.members import Members
from libtrace.capture.linux.protocol import (
    LONGEST_MESSAGE,
    MESSAGE,
    PID,
    REFUSALS,
    MessageKind,
    Ticket,
    peer_of,
    unpack_message,
)
from libtrace.capture.survival import survived
from libtrace.capture.workers import Workers
from libtrace.deferred import Log
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile

if TYPE_CHECKING:
    from libtrace.capture.linux.admission import Admission

log = Log(__name__)

PARALLEL_ADMISSIONS = 8
SPARE_DESCRIPTORS = 256
RETRY_SECONDS = 0.01
GREETING_SECONDS = 0.1  # often enough to keep room for more


def _taken_over(plain: _socket.socket) -> socket.socket:
    return socket.socket(fileno=plain.detach())


class Server:
    def __init__(
        self,
        listener: _socket.socket,
        ticket: Ticket,
        trace: TraceFile,
        files: FileSink,
        admission: "Admission",
        accepted: Iterable[_socket.socket] = (),
    ) -> None:
        """It takes over the sockets."""
        self._listener, self._ticket, self._trace, self._files = _taken_over(listener), ticket, trace, files
        self._listener.setblocking(False)
        self._admission = admission
        self.members = Members(ticket)
        self.ending: socket.socket | None = None  # the root is at its end, and waits for this to be closed
        self.members.add(admission.root)
        self._admissions = Workers(PARALLEL_ADMISSIONS)
        self._stop_signal, self._stop_sender = socket.socketpair()
        self._selector = selectors.DefaultSelector()
        for each in (self._listener, self._stop_signal, *map(_taken_over, accepted)):
            self._selector.register(each, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop_sender.close()
        self._thread.join()
        self._admissions.shutdown()

    def _serve(self) -> None:
        try:
            with survived(log, "No more processes are answered", Exception):  # a thread would print it
                while self._answer_round():
                    pass
        finally:  # once these are closed, no process waits for this one
            for key in self._selector.get_map().values():
                if isinstance(key.fileobj, socket.socket):
                    key.fileobj.close()
            self._selector.close()
            self.members.close()

    def _answer_round(self) -> bool:
        """Return whether to go on."""
        ready = [key.fileobj for key, _ in self._selector.select(GREETING_SECONDS)]
        for connection in ready:
            if connection not in (self._listener, self._stop_signal) and isinstance(connection, socket.socket):
                self._selector.unregister(connection)
                self._receive(connection)
        try:
            with contextlib.suppress(BlockingIOError):
                while True:
                    self._receive(self._listener.accept()[0])
        except OSError:
            log.debug("A connection could not be taken", exc_info=True)
            time.sleep(RETRY_SECONDS)  # it stays ready until a descriptor is free
        self.members.take_greetings()
        return self._stop_signal not in ready

    def _receive(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        try:
            data, descriptors, _, _ = socket.recv_fds(connection, LONGEST_MESSAGE, 1)
        except BlockingIOError:
            self._selector.register(connection, selectors.EVENT_READ)
            return
        except OSError:
            log.debug("A message could not be received", exc_info=True)
            data, descriptors = b"", []
        kind, values = unpack_message(data, self._ticket) or (None, [])
        pid = peer_of(connection)
        if kind is None:
            log.debug("Process %d connected, and showed no ticket", pid)
            connection.close()
        elif kind == MessageKind.ARRIVAL:
            self.members.add(pid, connection)
            self._answer_later(connection, pid, lambda: self._admission.admit(pid, values[0]))
        elif kind == MessageKind.PROBES:
            self._answer_later(connection, pid, lambda: self._admission.write_probes(pid, data[MESSAGE.size :]))
        else:
            with connection, survived(log, f"A message of process {pid} is lost", OSError):
                self._handle(connection, kind, pid, values, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def _answer_later(self, connection: socket.socket, pid: int, make_answer: Callable[[], bytes]) -> None:
        try:
            self._admissions.submit(lambda: _answer(connection, pid, make_answer))
        except RuntimeError as error:
            with connection:
                remedy = "Check the limits on memory and processes (ulimit -a)."
                self._admission.refuse(pid, CannotTrace(f"libtrace has no thread for it ({error})", remedy=remedy))

    def _handle(
        self, connection: socket.socket, kind: int, pid: int, values: list[int], descriptors: list[int]
    ) -> None:
        if kind == MessageKind.FILE_MAPPED and descriptors:
            # A new descriptor has the lowest free number, so this counts the caller's, and other recordings'.
            if descriptors[0] < resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS:
                self._files.hold(values[0], descriptors.pop(), values[1], values[2])
        elif kind == MessageKind.CHILD:
            self.members.add(pid, connection, greeted_at=values[1])
            if values[0]:  # it is in a PID namespace, and asks
                connection.send(PID.pack(pid), socket.MSG_NOSIGNAL)
        elif kind == MessageKind.FILE_UNMAPPED:
            self._files.preserve(values[0], release=connection.close)
        elif kind == MessageKind.TRACE_FILE:
            with self._trace.file.reopen() as trace:
                socket.send_fds(connection, [b"\0"], [trace.fileno()])
        elif kind == MessageKind.REFUSAL and values[0] in REFUSALS:
            self._admission.refuse(pid, REFUSALS[values[0]])
        elif kind == MessageKind.ENDING and pid == self._admission.root and not self.ending:
            self.ending = connection.dup()
        elif kind == MessageKind.RECORDS_LOST:
            self._trace.append(events.RecordsLost(pid=pid, at_limit=self._trace.is_full))


def _answer(connection: socket.socket, pid: int, make_answer: Callable[[], bytes]) -> None:
    """A process that gets no answer goes on untraced."""
    with connection, survived(log, f"Process {pid} got no answer", Exception):
        connection.send(make_answer(), socket.MSG_NOSIGNAL)
