"""A job that dies of SIGTERM is told where it was, and dies as it would untraced."""

import fcntl
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from support.lab import TIMEOUT, Traced, wait_until

PYTHONS = [path for path in os.environ.get("LIBTRACE_TEST_PYTHONS", "").split(":") if path and "3.7" not in path]
SOLVER = """
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <sys/auxv.h>
    #include <sys/mman.h>
    #include <sys/signalfd.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static volatile int rounds;
    static sigset_t only(int number) { sigset_t set; sigemptyset(&set); sigaddset(&set, number); return set; }
    static void *idle(void *unused) { for (;;) pause(); }
    static void *announce(void *unused) { while (!rounds) usleep(1000); dprintf(1, "%d\\n", getpid()); idle(0); }
    void factorize(void) { pthread_t thread; pthread_create(&thread, 0, announce, 0); for (;;) rounds = 1; }
    void start_idler(void) { pthread_t thread; pthread_create(&thread, 0, idle, 0); }
    void suspend(void) { sigset_t set = only(SIGUSR1); sigsuspend(&set); }
    int open_signals(void) { sigset_t set = only(SIGTERM); return signalfd(-1, &set, 0); }
    void show_action(void) {
        struct sigaction found;
        sigaction(SIGTERM, 0, &found);
        dprintf(1, "%d %x %d\\n", !found.sa_handler, found.sa_flags, sigismember(&found.sa_mask, SIGUSR1));
    }
    void set_default(void) {
        struct sigaction wanted = {.sa_mask = only(SIGUSR1), .sa_flags = SA_RESTART};
        sigaction(SIGTERM, &wanted, 0);
    }
    void use_small_stack(void) {
        char *guard = mmap(0, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(guard, 4096, PROT_NONE);
        stack_t stack = {guard + 4096, 0, (getauxval(51 /* AT_MINSIGSTKSZ */) ?: 3400) + 600};
        sigaltstack(&stack, 0);
    }
    void await_borrower(void) {
        char byte;
        if (!vfork()) { dprintf(1, "%d\\n", getppid()); read(0, &byte, 1); _exit(0); }
    }
    int end_borrower(void) {
        sigset_t set = only(SIGTERM);
        sigprocmask(SIG_BLOCK, &set, 0);
        int status, child = vfork();
        sigprocmask(SIG_UNBLOCK, &set, 0);
        if (!child) { kill(getpid(), SIGTERM); _exit(0); }
        waitpid(child, &status, 0);
        return status;
    }
"""
SETUP = 'solver = load("./libsolver.so"); end = lambda: os.kill(os.getpid(), signal.SIGTERM)\n'
# The signal comes once the shell has been reaped, and the program sleeps again.
END_LATER = (
    "os.system(f'(until ! kill -0 $$ && grep -q ^State:.S /proc/{os.getpid()}/status; do sleep 0.02; done; "
    "kill {os.getpid()}) 2>/dev/null &'); "
)
BLOCK = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
WORK = SETUP + "solver.factorize()  # work"
PLACE = "at main.py:3, in factorize in libsolver.so."
CHURN = 'for _ in range(3000): close(load("./libsolver.so")._handle)\n'
POOL = """
import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map_async(time.sleep, [80, 80], 1)
    time.sleep(0.3)
"""


@pytest.fixture(autouse=True)
def _solver(lab):
    lab.library("solver", SOLVER)


def to_libtrace(host, _):
    os.kill(host, signal.SIGTERM)


def to_program(_, program):
    os.kill(program, signal.SIGTERM)


def to_group(host, _):
    os.killpg(host, signal.SIGTERM)


def terminated(lab, targets, command, send, flags=()):
    """The program prints its pid when it is ready."""
    host = targets.spawn(lab.tracing(*command, flags=flags))
    send(host.pid, int(host.stdout.readline()))
    stdout, stderr = host.communicate(timeout=TIMEOUT)
    return Traced(host.returncode, stdout, stderr, lab.trace)


def is_caught(pid):
    [mask] = [line.split()[1] for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "SigCgt" in line]
    return bool(int(mask, 16) >> (signal.SIGTERM - 1) & 1)


@pytest.mark.parametrize("send", [to_libtrace, to_program, to_group])
def test_summary_says_where_it_was(lab, targets, send):
    run = terminated(lab, targets, [sys.executable, lab.script(WORK)], send)
    assert (run.status, run.report.findings) == (-signal.SIGTERM, [])
    assert run.stderr.splitlines()[1:] == [f"libtrace: SIGTERM ended it {PLACE}"]


def test_every_format_has_the_place(lab, targets):
    run = terminated(lab, targets, [sys.executable, lab.path(lab.script(WORK))], to_group)
    found = json.loads(lab.libtrace("report", run.trace, "--format", "json").stdout)["runs"][0]["termination"]
    assert (found["process"], found["site"]) == (run.root.id, lab.site("work"))
    assert found["native_stack"][0]["symbol"] == "factorize"
    assert found["python_stack"][0]["source"].startswith("solver.factorize()")
    for form in ("text", "markdown", "html"):
        assert "SIGTERM ended it at main.py:3" in lab.libtrace("report", run.trace, "--format", form).stdout


@pytest.mark.parametrize("python", [None, *PYTHONS], ids=lambda path: path and path.split("/")[-3])
def test_own_line_is_named_from_another_thread(lab, python):
    source = f"{SETUP}threading.Timer(0.5, lambda: (end(), os.write(1, b'on'))).start()\nthreading.Event().wait()"
    run = lab.python(source, interpreter=python)
    assert (run.status, run.stdout) == (-signal.SIGTERM, "")
    assert "SIGTERM ended it at main.py:4 (wait in threading.py)." in run.stderr


def test_signal_on_a_thread_without_python(lab, targets):
    source = f"{SETUP}solver.start_idler()\n{BLOCK}solver.factorize()"
    run = terminated(lab, targets, [sys.executable, lab.script(source)], to_program)
    assert (run.status, run.report.runs[0].termination.native_stack) == (-signal.SIGTERM, [])
    assert "SIGTERM ended it at main.py:5." in run.stderr


@pytest.mark.parametrize(
    ("wrapper", "send"),
    [
        (["sh", "-c", '"$@"; exit', "sh"], to_group),
        (["sh", "-c", '"$@"; exit', "sh"], to_program),
        (["timeout", "--foreground", "80"], to_libtrace),  # or else it sends two, and any thread may take one
    ],
)
def test_wrapper_gets_the_line_of_its_python(lab, targets, wrapper, send):
    run = terminated(lab, targets, [*wrapper, sys.executable, lab.script(WORK)], send)
    assert run.report.runs[0].termination.process == run.report.processes[1].id
    assert f"(pid {run.report.processes[1].pid}) {PLACE}" in run.stderr


def test_wrapper_that_signals_twice_gets_the_line_of_its_python(lab, targets):
    run = terminated(lab, targets, ["timeout", "80", sys.executable, lab.script(WORK)], to_libtrace)
    assert run.report.runs[0].termination.process == run.report.processes[1].id
    assert f"(pid {run.report.processes[1].pid}) at main.py:3" in run.stderr


def test_launcher_gets_the_line_of_its_rank(lab, targets):
    launcher = """
        import subprocess
        rank = subprocess.Popen([sys.executable, "main.py"], env={**os.environ, "RANK": "0"})
        signal.signal(signal.SIGTERM, lambda *_: rank.terminate())
        sys.exit(bool(rank.wait()))
    """
    lab.script(WORK)
    run = terminated(lab, targets, [sys.executable, lab.script(launcher, "launch.py")], to_libtrace)
    assert (run.status, PLACE in run.stderr) == (1, True)


@pytest.mark.parametrize(
    ("source", "is_recorded"),
    [
        ("print(signal.getsignal(15)); solver.show_action(); solver.set_default(); solver.show_action()", False),
        ("signal.siginterrupt(15, False); solver.show_action(); end()", True),
        ("signal.signal(15, lambda *_: print('handled')); end(); solver.show_action()", False),
        ("signal.signal(15, signal.SIG_IGN); end(); os.execlp('sh', 'sh', '-c', 'kill $$; echo on')", False),
        ("signal.signal(15, lambda *_: (signal.signal(15, signal.SIG_DFL), end(), print('on'))); end()", True),
        ("import faulthandler; faulthandler.register(15, open(os.devnull, 'w'), chain=True); end()", True),
        (f"{BLOCK}end(); print(signal.sigpending())", False),
        (f"{BLOCK}end(); print(signal.sigwait([15]))", False),
        (f"{BLOCK}end(); print(os.read(solver.open_signals(), 128)[0])", False),
        (f"{BLOCK}end(); solver.suspend(); print('on')", True),
        (f"{END_LATER}print(signal.sigwait([15]))", False),
        (f"own = solver.open_signals(); {END_LATER}os.read(own, 128)", False),
        ("print(solver.end_borrower()); solver.show_action(); end()", True),
        ("os.execlp('grep', 'grep', 'SigBlk', '/proc/self/status')", False),
    ],
)
def test_program_behaves_as_untraced(lab, source, is_recorded):
    run = lab.same_as_untraced(sys.executable, "-u", lab.script(SETUP + source))
    assert len(run.records("terminated")) == is_recorded


def test_small_signal_stack_does_not_change_the_status(lab):
    assert lab.python_same_as_untraced(f"{SETUP}solver.use_small_stack(); end()").status == -signal.SIGTERM


def test_first_process_of_a_namespace_ignores_it(lab):
    if lab.run("unshare", "--user", "--map-root-user", "--pid", "--fork", "true").returncode:
        pytest.skip("it needs the right to make namespaces")
    source = """
        assert load(None).unshare(0x30000000) == 0
        if os.fork(): os.wait(), os._exit(0)
        if not os.fork(): time.sleep(0.2), os.kill(1, 15), os.kill(os.getpid(), 15)
        print(os.getpid(), load(None).usleep(1000000), os.wait()[1])
    """
    run = lab.python_same_as_untraced(source)
    assert (run.stdout, len(run.records("terminated"))) == ("1 0 15\n", 1)


def test_healthy_pool_adds_no_noise(lab):
    run = lab.python(POOL)
    assert (len(run.stderr.splitlines()), run.report.findings, run.report.runs[0].termination) == (1, [], None)
    assert run.records("terminated")


def test_ended_workers_do_not_explain_a_later_failure(lab):
    run = lab.python(POOL + "sys.exit(143)")
    assert (run.status, run.report.runs[0].termination) == (143, None)


def test_past_the_size_limit_only_the_job_writes(lab, targets):
    command = [sys.executable, lab.script(CHURN + POOL + WORK)]
    run = terminated(lab, targets, command, to_group, flags=["--size-limit", "1"])
    assert (run.status, len(run.records("backlog")), len(run.records("terminated"))) == (-signal.SIGTERM, 1, 1)
    assert "SIGTERM ended it at main.py:9, in factorize in libsolver.so." in run.stderr


def test_death_waits_for_no_locked_trace_and_leaves_no_orphan(lab, targets):
    """A thread forks once the record has set its timer, as a pool would to replace the workers that have died."""

    def send_under_lock(_, program):
        with lab.trace.open("a") as trace:
            fcntl.lockf(trace, fcntl.LOCK_EX, 1)
            os.kill(program, signal.SIGTERM)
            wait_until(lambda: not Path(f"/proc/{program}").exists())

    forker = """
def replace_worker():
    while not open("/proc/self/timers").read(): time.sleep(0.01)
    if not os.fork(): os.write(1, b"orphan"), os._exit(0)
threading.Thread(target=replace_worker).start()
"""
    command = [sys.executable, lab.script(CHURN + forker + WORK)]
    run = terminated(lab, targets, command, send_under_lock, ["--size-limit", "1"])
    assert (run.status, run.stdout, run.records("terminated")) == (-signal.SIGTERM, "", [])


def test_death_does_not_wait_for_a_child_of_vfork(lab, targets):
    def send_and_outlast(_, program):
        os.kill(program, signal.SIGTERM)
        wait_until(lambda: not Path(f"/proc/{program}").exists())

    run = terminated(lab, targets, [sys.executable, lab.script(f"{SETUP}solver.await_borrower()")], send_and_outlast)
    assert run.status == -signal.SIGTERM


def test_python_that_has_run_a_program_keeps_its_line(lab):
    run = lab.python(f"{SETUP}import subprocess; subprocess.run('true'); os.system('true'); end()")
    assert "SIGTERM ended it at main.py:2, in kill." in run.stderr


def test_signal_in_the_middle_of_records(lab, targets):
    """Most of this loop's time is the recorder's."""

    def send_when_busy(_, program):
        wait_until(lambda: lab.trace.read_bytes().count(b'"unmap"') > 20)
        os.kill(program, signal.SIGTERM)

    source = 'print(os.getpid(), flush=True)\nwhile True: close(load("./libsolver.so")._handle)'
    run = terminated(lab, targets, [sys.executable, lab.script(source)], send_when_busy)
    assert (run.status, run.report.runs[0].damaged_records, run.report.findings) == (-signal.SIGTERM, 0, [])
    assert "SIGTERM ended it at main.py:3" in run.stderr
    assert "outside any library" not in run.stderr


def test_attach_says_where_it_was(targets):
    target = targets.python("pause()")
    attachment = target.attach()
    target.await_sleep().process.terminate()
    assert "SIGTERM ended it at main.py:1, in read." in attachment.result().stderr
    assert target.finish() == (-signal.SIGTERM, "")


def test_attach_that_leaves_gives_the_signal_back(targets):
    target = targets.python("pause(); signal.signal(15, signal.SIG_DFL); pause()")
    attachment = target.attach()
    assert is_caught(target.pid)
    attachment.leave()
    assert not is_caught(target.pid)
    assert not is_caught(target.go_on().await_pause().pid)
    target.process.terminate()
    assert target.finish() == (-signal.SIGTERM, "")
