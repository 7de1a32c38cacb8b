"""Jobs that use namespaces and sandboxes. Each test that could harm a stranger has a PID namespace of its own."""

import json
import os
import re
import shutil
import signal
import sys
import time

import pytest
from support.lab import SCRATCH, WITHOUT_PTRACE, Traced

import libtrace

OWN_NAMESPACE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
NEW_PID, NEW_NETWORK, NEW_MOUNTS, NEW_TIME = 0x20000000, 0x40000000, 0x20000, 0x80
# The first process of the namespace. Its own children get the lowest pids, and are strangers to the job.
FIRST = """
    import json, subprocess
    idle = [sys.executable, "-c", "import time; time.sleep(80)"]
    strangers = [subprocess.Popen(idle) for _ in range(3)]
    done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr, [each.poll() for each in strangers]]))
"""


@pytest.fixture(autouse=True)
def _namespaces(lab):
    if not shutil.which("unshare") or lab.run(*OWN_NAMESPACE, "true").returncode:
        pytest.skip("it needs unshare, and the right to make namespaces")


def among_strangers(lab, source, flags=(), prefix=()):
    command = lab.tracing(sys.executable, lab.path(lab.script(source)), flags=flags)
    done = lab.run(*OWN_NAMESPACE, sys.executable, lab.script(FIRST, "first.py"), *prefix, *command)
    status, stdout, stderr, strangers = json.loads(done.stdout)
    assert strangers == [None] * 3
    return Traced(status, stdout, stderr, lab.trace)


@pytest.mark.parametrize("may_ptrace", [False, True])
@pytest.mark.parametrize("kinds", [NEW_PID, NEW_PID | NEW_NETWORK])
def test_hang_in_a_pid_namespace_touches_no_stranger(lab, may_ptrace, kinds):
    source = f"""
        def wait():
            os.write(1, os.readlink("/proc/self").encode() + b" ")
            time.sleep(80)  # wait
        assert load(None).unshare({kinds}) == 0
        if os.fork(): os.wait()
        os.fork() and os.fork()
        wait()
    """
    prefix = [] if may_ptrace else [lab.compile("deny", WITHOUT_PTRACE)]
    run = among_strangers(lab, source, ["--timeout", "4"], prefix)
    children = run.report.processes[1:]
    assert (run.status, sorted(each.pid for each in children)) == (124, sorted(map(int, run.stdout.split())))
    assert sorted(each.inner_pid for each in children) == [1, 2, 3]
    for child in children:
        [thread] = child.threads
        place = thread.python_stack[0]
        assert (thread.id, f"{place.path}:{place.line}", child.signal) == (child.inner_pid, lab.site("wait"), "SIGKILL")


@pytest.mark.parametrize("may_ptrace", [False, True])
def test_stranger_that_took_the_pid_of_a_lost_child_is_left_alone(lab, may_ptrace):
    first = """
        import json, subprocess
        host = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        pid = int(host.stdout.readline())
        while True:
            open("/proc/sys/kernel/ns_last_pid", "w").write(str(pid - 1))
            if (stranger := subprocess.Popen(["sleep", "80"])).pid == pid: break
            stranger.kill(), stranger.wait()
        print(json.dumps([host.wait(), stranger.poll()]))
    """
    source = """
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so nobody learns of the child's end
        if not (child := os.fork()): os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.3), print(child, flush=True), time.sleep(80)
    """
    prefix = [] if may_ptrace else [lab.compile("deny", WITHOUT_PTRACE)]
    command = lab.tracing(sys.executable, lab.script(source), flags=["--timeout", "4"])
    done = lab.run(*OWN_NAMESPACE, sys.executable, lab.script(first, "first.py"), *prefix, *command)
    report = libtrace.analyze(lab.trace)
    assert (json.loads(done.stdout), report.processes[1].threads, report.runs[0].survivors) == ([124, None], [], [])


@pytest.mark.parametrize("kinds", [NEW_PID, NEW_PID | NEW_MOUNTS, NEW_PID | NEW_MOUNTS | NEW_NETWORK])
def test_ends_in_a_pid_namespace_are_told_of_the_right_processes(lab, kinds):
    source = f"""
        assert load(None).unshare({kinds}) == 0
        if os.fork(): os.wait(), os._exit(0)
        if {kinds & NEW_MOUNTS}: assert load(None).mount(b"proc", b"/proc", b"proc", 0, None) == 0
        for end in (lambda: os.kill(os.getpid(), signal.SIGKILL), os.abort):
            os.wait() if os.fork() else end()
        os._exit(3)
    """
    run = among_strangers(lab, source)
    ends = [(each.inner_pid, each.exit, each.signal, each.parent) for each in run.report.processes]
    root, first = (each.id for each in run.report.processes[:2])
    assert ends == [(None, 0, None, None), (1, 3, None, root), (2, None, "SIGKILL", first), (3, None, "SIGABRT", first)]
    [crash] = [each for each in run.report.findings if each.rule == "crash"]
    assert (crash.cause, crash.thread, re.findall(r"thread +\d", run.stderr)) == ("abort", 3, [])
    assert max(each.pid for each in run.report.processes) < 100


def test_timeout_ends_a_namespace_that_a_process_has_entered_from_outside(lab):
    source = f"""
        assert load(None).unshare({NEW_PID}) == 0
        os.fork() and os.fork()  # the second child's parent is outside, so it becomes libtrace's to reap
        time.sleep(80)
    """
    run = among_strangers(lab, source, ["--timeout", "3"])
    ends = [each.signal for each in run.report.processes]
    assert (run.status, ends, run.report.runs[0].survivors) == (124, ["SIGKILL"] * 3, [])


def test_status_of_a_command_that_is_first_in_a_namespace_without_libtrace(lab):
    command = lab.tracing("sh", "-c", "sleep 1; exit 7")
    assert lab.run(*OWN_NAMESPACE, "sh", "-c", 'unshare --pid "$@"; exit', "sh", *command).returncode == 7


# The first process of an inner namespace, which sees the /proc of the outer one. libtrace gets the pid 2 there. By
# that /proc, process 2 is `unshare`, and its descendants have the numbers that these strangers have here.
WITH_OUTER_PROC = """
    import json, subprocess
    host = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    strangers = [subprocess.Popen(["sleep", "80"]) for _ in range(5)]
    stdout, stderr = host.communicate()
    touched = [each.pid for each in strangers if os.waitpid(each.pid, os.WNOHANG | os.WUNTRACED)[0]]
    print(json.dumps([host.returncode, stdout, stderr, touched]))
"""
FOREIGN_PROC = "/proc is not that of libtrace's PID namespace. Mount one"


def with_outer_proc(lab, command):
    inner = ["sh", "-c", 'unshare --pid --fork "$@"; exit', "sh"]
    done = lab.run(*OWN_NAMESPACE, *inner, sys.executable, lab.script(WITH_OUTER_PROC, "first.py"), *command)
    status, stdout, stderr, touched = json.loads(done.stdout)
    assert touched == []
    return Traced(status, stdout, stderr, lab.trace)


def test_program_runs_untraced_where_proc_is_of_another_namespace(lab):
    run = with_outer_proc(lab, lab.tracing("sh", "-c", "echo ran $LD_PRELOAD; exit 7"))
    assert (run.status, run.stdout, run.root.traced, FOREIGN_PROC in run.stderr) == (7, "ran\n", False, True)
    assert "/proc is not" in run.finding.message


@pytest.mark.parametrize("start", ["pass", "os.setpgrp(); os.fork()"], ids=["alone", "with a group"])
def test_timeout_touches_no_stranger_where_proc_is_of_another_namespace(lab, start):
    script = lab.script(f"{start}; time.sleep(80); print('survived')")
    run = with_outer_proc(lab, lab.tracing(sys.executable, script, flags=["--timeout", "2"]))
    assert (run.status, run.stdout, run.records("diagnosis")[0].get("untraced", [])) == (124, "", [])


def test_attach_is_refused_where_proc_is_of_another_namespace(lab):
    run = with_outer_proc(lab, [*lab.libtrace_command, "attach", "3"])
    assert (run.status, f"cannot attach to 3: {FOREIGN_PROC}" in run.stderr) == (125, True)


def test_python_that_starts_in_a_pid_namespace_is_traced(lab, kernel):
    lab.script('kernel = load("./libkernel.so"); scale = kernel.scale; close(kernel._handle); scale(1)', "inner.py")
    run = lab.python(f"__import__('subprocess').run({[*OWN_NAMESPACE, sys.executable, 'inner.py']})")
    child = run.report.processes[-1]
    assert (run.finding.rule, run.finding.processes, child.inner_pid) == ("use-after-unload", [child.id], 1)
    assert child.signal == signal.SIGSEGV.name


def test_thread_left_in_a_library_is_found_where_proc_is_of_the_outer_namespace(lab):
    lab.library("scratch", SCRATCH)
    source = f"""
        assert load(None).unshare({NEW_PID}) == 0
        if os.fork(): os.wait(), os._exit(0)
        scratch = load("./libscratch.so")
        scratch.add_thread(os.pipe()[0])
        close(scratch._handle)
        os._exit(0)
    """
    finding = among_strangers(lab, source).finding
    assert (finding.severity, finding.holder.kind, finding.thread) == ("warning", "thread", 2)


@pytest.mark.parametrize("through", [[], ["sh", "-c", '"$@"; exit', "sh"]], ids=["directly", "through a shell"])
def test_child_in_a_sandbox_that_hides_the_recorder_gets_no_error(lab, through):
    if not shutil.which("bwrap"):
        pytest.skip("install bubblewrap")
    hidden = ["bwrap", "--ro-bind", "/", "/", "--tmpfs", libtrace.__path__[0], "--unshare-all"]
    command = [*through, *hidden, "sh", "-c", "echo $LD_PRELOAD $LIBTRACE_GATE inside"]
    assert lab.python_same_as_untraced(f"__import__('subprocess').run({command})").stdout == "inside\n"


def test_orphans_are_known_when_more_greet_than_the_kernel_will_keep(lab):
    source = """
        while not any(line.endswith("+\\n") and " 00010000 " in line for line in open("/proc/net/unix")): pass
        time.sleep(0.5), os.kill(os.getppid(), signal.SIGSTOP)
        reader, writer = os.pipe()
        for _ in range(5):  # each socket keeps three
            os.fork() or (os.close(1), os.close(2), os.write(writer, b"."), time.sleep(80))
            os.read(reader, 1)
        os.kill(os.getppid(), signal.SIGCONT)
    """
    limited = ["unshare", "--net", "sh", "-c", 'echo 2 > /proc/sys/net/core/somaxconn && exec "$@"', "sh"]
    run = among_strangers(lab, source, prefix=limited)
    assert (run.status, len(run.report.runs[0].survivors)) == (0, 5)


@pytest.mark.skipif(not os.path.exists("/proc/self/ns/time"), reason="it needs time namespaces")
@pytest.mark.parametrize("seconds", [-5, 5])
def test_orphan_in_a_time_namespace_is_known(lab, seconds):
    source = f"""
        assert load(None).unshare({NEW_TIME}) == 0
        with open("/proc/self/timens_offsets", "w") as offsets: offsets.write("{time.CLOCK_BOOTTIME} {seconds} 0")
        reader, writer = os.pipe()
        os.fork() or (os.close(1), os.close(2), os.write(writer, b"."), time.sleep(80))
        os.read(reader, 1)
    """
    run = among_strangers(lab, source)
    assert (run.status, len(run.report.runs[0].survivors)) == (0, 1)
