"""A plain `run` starts its program before most of libtrace is imported. Nothing but the time shows that."""

import os
import signal
import sys

import pytest
from support.lab import LIBTRACE

from libtrace.analysis import load_run
from libtrace.rules import UNEVENTFUL_RULES, verdicts
from libtrace.rules.table import RULES

THROUGH_CLICK = ["--audit", "basic"]  # the default, but no plain run has it
AFTER_THE_GATE = "libtrace.cli.own_process.limits"
# Runs libtrace, with a statement as it imports a module, and lists its modules there and at its end.
WATCHED = """
import os, sys
def tell(): print(*sys.modules, file=sys.stderr, flush=True)
class Watch:
    def find_spec(name, *_):
        if name == "{}": tell(); {}
sys.meta_path.insert(0, Watch)
os._exit = lambda status, leave=os._exit: (tell(), leave(status))
from libtrace.cli.entry import main
from libtrace.capture.linux import head_start
head_start.PATIENCE_MILLISECONDS = 60_000  # for a busy machine
main()
"""


def watched(lab, statement, *command, module=AFTER_THE_GATE):
    return lab.run(sys.executable, "-c", WATCHED.format(module, statement), "run", "-q", *command)


def test_program_runs_before_the_slow_imports_and_a_healthy_run_needs_few(lab):
    lab.traced(sys.executable, "-c", "")  # which fills the cache
    awaits_program = "os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)"
    done = watched(lab, awaits_program, "-o", "trace.jsonl", "--force", sys.executable, "-c", "")
    early, late = (set(line.split()) for line in done.stderr.splitlines())
    assert [process.recorded for process in load_run(lab.trace).processes] == [True]
    at_start = set(lab.run(sys.executable, "-c", "import sys; print(*sys.modules)").stdout.split())
    assert (early - at_start) & {"dataclasses", "msgspec", "pathlib", "socket", "threading", "typing"} == set()
    assert (late - at_start) & {"dataclasses", "inspect", "typing_extensions"} == set()
    assert (late - at_start) & {"click", "frida", "logging", "psutil", "subprocess", "libtrace.rules.table"} == set()


@pytest.mark.parametrize("module", [AFTER_THE_GATE, "libtrace.cli.summary"])
def test_failure_after_the_head_start_leaves_the_status_and_no_child_waiting(lab, module):
    done = watched(lab, "raise MemoryError", "sh", "-c", f"{sys.executable} -c 'exit(7)'", module=module)
    assert (done.returncode, "it ran out of memory" in done.stderr, "Traceback" in done.stderr) == (7, True, False)


def test_first_records_are_those_of_any_other_run(lab):
    command = [sys.executable, "-c", "", "--token", "hunter2", 'é"\\\n\x1b', os.fsdecode(b"\xff"), ""]
    environment = {**os.environ, "OMP_NUM_THREADS": "3", "LD_PRELOAD": "libm.so.6"}

    def first_records(flags):
        run = lab.traced(*command, flags=["--fail-on", "error", *flags], env=environment)
        varying = ("t", "pid", "born", "epoch", "started")
        records = (record for kind in ("trace", "launch", "start") for record in run.records(kind))
        return [{name: name in varying or value for name, value in each.items()} for each in records]

    assert first_records([]) == first_records(THROUGH_CLICK)


def test_program_starts_in_the_same_state_as_in_any_other_run(lab):
    source = """
        import re, resource
        print(re.findall("Sig[BI].*", open("/proc/self/status").read()), os.listdir("/proc/self/fd"))
        print(dict(os.environ), [resource.getrlimit(each) for each in range(16)])
    """

    def unusual():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    early, usual = (lab.python(source, flags=flags, preexec_fn=unusual) for flags in ([], THROUGH_CLICK))
    assert (early.status, early.stdout) == (0, usual.stdout)


@pytest.mark.parametrize("output", [os.devnull, "/dev/full"])
def test_trace_that_cannot_be_read_back_still_gets_a_summary(lab, output):
    done = lab.run(*LIBTRACE, "run", "-o", output, "--force", "sh", "-c", "exit 3")
    assert (done.returncode, "sh -c 'exit 3'" in done.stderr, "Traceback" in done.stderr) == (3, True, False)


def test_rules_that_an_uneventful_run_skips_have_nothing_to_say(lab, kernel):
    lab.python("import atexit, ssl; atexit.register(print); os.putenv('OMP_NUM_THREADS', '1'); load('./libkernel.so')")
    run = load_run(lab.trace)
    assert (run.is_uneventful, list(verdicts(run, set(RULES) - set(UNEVENTFUL_RULES)))) == (True, [])
    assert tuple(rule for rule in RULES if rule in UNEVENTFUL_RULES) == UNEVENTFUL_RULES


def test_program_and_libtrace_keep_the_processors_that_they_were_given(lab):
    lab.traced(sys.executable, "-c", "")  # which fills the cache
    # Only the session answers a child, so the head start is over by then.
    source = """
        import subprocess
        subprocess.run([sys.executable, "-c", ""])
        print(os.sched_getaffinity(0), os.sched_getaffinity(os.getppid()))
    """
    assert lab.python(source).stdout == f"{os.sched_getaffinity(0)} {os.sched_getaffinity(0)}\n"
