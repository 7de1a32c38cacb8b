"""How a child proves that it is the job's, over real sockets."""

import os
import socket
import subprocess
import sys
import time
import types

import pytest
from support.lab import TIMEOUT

from libtrace.capture.linux.members import Members
from libtrace.capture.linux.protocol import MESSAGE, MessageKind, Ticket, listen
from libtrace.capture.linux.server import Server

# It connects at once, and sends what it is given once that comes.
GREETER = """
import socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
    connection.connect("\\0" + sys.argv[1])
    print(flush=True)
    connection.send(bytes.fromhex(input()))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def ticket():
    return Ticket("python")


@pytest.fixture
def members(ticket):
    members = Members(ticket)
    yield members
    members.close()


@pytest.fixture
def peer(ticket, members):
    command = [sys.executable, "-c", GREETER, ticket.greeting_socket_name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as peer:
        peer.stdout.readline()
        yield peer


def send(peer, message):
    peer.stdin.write(f"{message.hex()}\n".encode())
    peer.stdout.readline()


def greeting(token, seconds_ago=0):
    return MESSAGE.pack(
        token, MessageKind.CHILD, 0, time.clock_gettime_ns(time.CLOCK_BOOTTIME) - seconds_ago * 10**9, 0
    )


def test_greeting_counts_even_if_its_connection_was_taken_before_it_came(ticket, members, peer):
    assert not members.has(peer.pid)
    send(peer, greeting(ticket.token))
    assert members.has(peer.pid)


def test_greeting_that_is_unread_at_the_end_still_counts(ticket, members, peer):
    send(peer, greeting(ticket.token))
    members.close()
    assert members.has(peer.pid)


@pytest.mark.parametrize("message", [greeting(Ticket("python").token), b"short"], ids=["other token", "short"])
def test_peer_without_the_ticket_is_no_member(members, peer, message):
    send(peer, message)
    assert not members.has(peer.pid)


def test_process_that_is_younger_than_the_greeting_is_no_member(ticket, members, peer):
    send(peer, greeting(ticket.token, seconds_ago=min(60, int(time.clock_gettime(time.CLOCK_BOOTTIME)))))
    assert not members.has(peer.pid)


def test_members_are_known_even_if_the_socket_for_greetings_is_taken(ticket):
    with (
        socket.socket(fileno=listen(ticket.greeting_socket_name).detach()),
        subprocess.Popen(["cat"], stdin=-1) as child,
    ):
        members = Members(ticket)
        members.add(child.pid)
        assert members.running([child.pid]) == [child.pid]
        members.close()


def test_server_takes_greetings_without_being_asked(ticket):
    server = Server(listen(ticket.socket_name), ticket, None, None, types.SimpleNamespace(root=os.getpid()))
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(b"\0" + ticket.greeting_socket_name)
            connection.send(greeting(ticket.token))
            assert connection.recv(1) == b""
    finally:
        server.stop()


def test_children_greet_on_the_socket_that_wakes_nobody(lab):
    run = lab.python("""
        import subprocess
        host = os.getppid()
        def sockets():
            return [line.split() for line in open("/proc/net/unix") if "@libtrace-" in line]
        def own_name():
            held = {os.readlink(each.path) for each in os.scandir(f"/proc/{host}/fd")}
            return next(name for *_, inode, name in sockets() if f"socket:[{inode}]" in held and name.endswith("+"))
        while True:
            try: name = own_name(); break
            except (StopIteration, FileNotFoundError): time.sleep(0.01)
        os.kill(host, signal.SIGSTOP)
        while not all("(stopped)" in open(f"{each.path}/status").read() for each in os.scandir(f"/proc/{host}/task")):
            pass
        os.waitpid(os.fork() or os._exit(0), 0), subprocess.run(["true"])
        print(sum(each[-1] == name for each in sockets()) - 1)
        os.kill(host, signal.SIGCONT)
    """)
    assert (run.status, run.stdout) == (0, "2\n")
