"""`run --confirm`. The experiments for CUDA run on the test double, not on a GPU."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.cuda_double import build_double
from support.lab import KERNEL, ROOT, TIMEOUT, Traced
from support.runtime_files import need
from support.samples import Sample

import libtrace
from libtrace.recording import RunOptions, start_run
from libtrace.recording.confirming import confirm, plan_rerun

CONFIRM = ["--confirm"]
STALE_CALL = "kernel = load('./libkernel.so'); scale = kernel.scale; close(kernel._handle); scale(1)"
COUNTED = "print(file=open('runs', 'a'), flush=True); is_second = os.path.getsize('runs') > 1"
# Each fails, and its summary proposes an experiment. The one for Windows needs the Wine bench.
SAMPLES = [
    path.parent.name
    for path in sorted(ROOT.glob("samples/*/summary.txt"))
    if re.search(r"^error.*^  to confirm", path.read_text(), re.DOTALL | re.MULTILINE)
    and not path.with_name("build.py").exists()
]


@pytest.fixture
def kernel(lab):
    return lab.library("kernel", KERNEL)


def outcome(run):
    """The last line, and the finding that it is about."""
    [finding] = [each for each in run.report.findings if any(row.label == "rerun" for row in each.details)]
    return run.stderr.splitlines()[-1].removeprefix("libtrace: "), finding


def assert_confirmed(run, kind, words=""):
    line, finding = outcome(run)
    assert line.startswith("confirmed: "), run.stderr
    assert (finding.experiment.kind, finding.confirmed, words in line) == (kind, True, True), line


def runs(lab):
    return (lab.folder / "runs").stat().st_size


@pytest.mark.parametrize("name", SAMPLES)
def test_every_failing_sample_with_an_experiment_is_confirmed(lab, name):
    sample = Sample(lab, name)
    if "valgrind" in (sample.folder / "summary.txt").read_text() and not shutil.which("valgrind"):
        pytest.skip("install valgrind")
    (lab.folder / "tests").symlink_to(ROOT / "tests")
    flags = [word for path in sample.folder.glob("options.txt") for word in path.read_text().split()]
    run = lab.traced("python", "train.py", flags=[*flags, *CONFIRM], cwd=sample.folder, env=sample.environment)
    line, finding = outcome(run)
    assert (line.partition(":")[0], finding.rule, finding.confirmed) == ("confirmed", sample.stored_rule, True), line
    assert run.status


def test_it_says_so_first_and_keeps_both_traces(lab, kernel):
    run = lab.python(f"print('started', flush=True); {STALE_CALL}", flags=[*CONFIRM, "-q"])
    assert (run.status, run.stdout) == (-signal.SIGSEGV, "started\n")
    assert run.stderr.splitlines() == [
        "libtrace: to confirm the use-after-unload, running the command again with --keep-loaded libkernel.so.",
        "started",
        "libtrace: confirmed: the fault is gone, and the run passed.",
    ]
    report = json.loads(lab.libtrace("report", lab.folder, "--format", "json").stdout)
    assert ([each["confirmed"] for each in report["findings"]], len(report["runs"])) == ([True], 1)
    [record] = run.records("confirmation")
    assert libtrace.analyze(record["trace"]).runs[0].keep_loaded == ["libkernel.so"]


def test_second_run_starts_as_the_first_did(lab, kernel):
    script = lab.script(f"""
        import resource
        limits = [resource.getrlimit(each) for each in (resource.RLIMIT_NOFILE, resource.RLIMIT_AS)]
        mask = [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn"))]
        facts = sys.argv, sorted(os.environ.items()), limits, mask, sys.stdin.read(), os.getcwd()
        print(facts, file=open("facts", "a"), flush=True)
        {STALE_CALL}
    """)
    (lab.folder / "input").write_text("skipped\nread\n")
    command = lab.tracing(sys.executable, script, "--token", "hunter2", flags=CONFIRM)
    shell = 'ulimit -Sn 300; ulimit -Sv 16000000; trap "" HUP; { read _; exec "$@"; } < input'
    lab.run("sh", "-c", shell, "sh", *command, env={"API_KEY": "hunter3", "PATH": os.environ["PATH"]})
    first, second = (lab.folder / "facts").read_text().splitlines()
    assert first == second
    assert all(word in second for word in ("hunter2", "hunter3", "(300, ", "'read\\n'"))
    assert "hunter" not in "".join(path.read_text() for path in lab.folder.rglob("*.jsonl"))


def test_piped_input_is_said_to_be_missing(lab, kernel):
    said = lab.python(STALE_CALL, flags=CONFIRM, input="data").stderr
    assert ("Its input was a pipe" in said, "It had no input" in said.splitlines()[-1]) == (True, True)


@pytest.mark.parametrize(
    ("rest", "reason"),
    [("ctypes.string_at(0)", "the run failed in another way"), ("sys.exit(3)", "the run still failed, with status 3")],
)
def test_run_that_still_fails_does_not_confirm(lab, kernel, rest, reason):
    run = lab.python(f"{STALE_CALL}; {rest}", flags=CONFIRM)
    line, finding = outcome(run)
    assert (run.status, finding.confirmed, line.startswith(f"not confirmed: {reason}")) == (
        -signal.SIGSEGV,
        False,
        True,
    )


def test_run_that_never_loads_the_library_shows_nothing(lab, kernel):
    line, finding = outcome(lab.python(f"{COUNTED}; is_second and sys.exit(); {STALE_CALL}", flags=CONFIRM))
    assert (line, finding.confirmed) == ("not confirmed: the second run did not load libkernel.so.", None)


@pytest.mark.parametrize(
    ("rest", "variables", "words"),
    [
        ("pass", {}, "No faults"),
        ("sys.exit(3)", {}, "not run again, as no finding has an experiment"),
        (STALE_CALL, {"RANK": "1", "WORLD_SIZE": "2"}, "not run again, as it is one rank"),
    ],
)
def test_run_that_is_not_repeated(lab, kernel, rest, variables, words):
    run = lab.python(f"{COUNTED}; {rest}", flags=CONFIRM, env=os.environ | variables)
    assert (runs(lab), words in run.stderr.splitlines()[-1], run.records("confirmation")) == (1, True, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_is_not_repeated(lab, kernel, number):
    source = f"""
        {COUNTED}
        signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}]); print("ready"); signal.sigwait([{int(number)}])
        {STALE_CALL}
    """
    with lab.start(source, flags=CONFIRM) as job:
        job.stdout.readline()
        job.send_signal(number)
        errors = job.communicate(timeout=TIMEOUT)[1]
    assert (job.returncode, runs(lab), "as it was interrupted" in errors) == (-signal.SIGSEGV, 1, True)


def test_signal_reaches_the_second_run(lab, kernel):
    with lab.start(f"{COUNTED}; {STALE_CALL}; print('waiting'); time.sleep(999)", flags=CONFIRM) as job:
        assert "waiting\n" in iter(job.stderr.readline, "")
        job.terminate()
        errors = job.communicate(timeout=TIMEOUT)[1]
    line, finding = outcome(Traced(job.returncode, "", errors, lab.trace))
    assert (job.returncode, finding.confirmed) == (-signal.SIGSEGV, None)
    assert line == "not confirmed: the second run was interrupted."


def test_quarantine(lab):
    lab.library("add", "char room[3 << 20]; int op(int x) { return x + 10; }")
    lab.library("bad", "char room[3 << 20]; int op(int x) { return *(volatile int *)(long)x; }")
    source = "add = load('./libadd.so'); op = add.op; close(add._handle); load('./libbad.so'); op(8)"
    assert_confirmed(lab.python(source, flags=CONFIRM), "quarantine", "libadd.so")


def test_blas(lab):
    need("numpy")
    assert_confirmed(
        lab.traced(sys.executable, ROOT / "samples/short_operand/train.py", flags=CONFIRM), "blas", "dgemm"
    )


def test_all_children(lab):
    lab.compile("tool", "int main(void) { return *(volatile int *)0; }")
    assert_confirmed(lab.python("import subprocess; subprocess.check_call('./tool')", flags=CONFIRM), "all-children")


@pytest.mark.parametrize(
    ("flags", "kind", "words"), [([], "cuda", "its kernels"), (["--cuda"], "blocking-launches", "?700, at main.py:")]
)
def test_cuda_on_the_double(lab, flags, kind, words):
    source = """
        launch("earlier")
        launch("?700")
        launch("later"), sys.exit(client.wait_for_all() and 1)
    """
    assert_confirmed(build_double(lab)(source, flags=[*flags, *CONFIRM]), kind, words)


def test_static_tls_is_confirmed_by_another_order(lab):
    source = '__thread char room[65536] __attribute__((tls_model("initial-exec"))); char *get(void) { return room; }'
    lab.library("greedy", source)
    assert_confirmed(lab.python("load('./libgreedy.so')", flags=CONFIRM), "load-order")


def test_missing_valgrind_is_said(lab):
    sample = Sample(lab, "damaged_heap")
    for tool in ("cc", "as", "ld"):
        (lab.folder / tool).symlink_to(shutil.which(tool))
    run = lab.traced("python", "train.py", flags=CONFIRM, cwd=sample.folder, env={"PATH": str(lab.folder)})
    line, finding = outcome(run)
    assert (line, finding.confirmed) == ("not confirmed: valgrind is not installed, so nothing was run.", None)


def test_any_caller_can_confirm(lab, kernel):
    options = RunOptions(command=(sys.executable, lab.script(STALE_CALL)), cwd=lab.folder)
    first = start_run(options, output=lab.trace).wait(TIMEOUT)
    result = confirm(plan_rerun(options, first))
    assert (result.confirmed, result.second.returncode, first.report.findings[0].confirmed) == (True, 0, True)
    assert Path(result.second.trace).parent == lab.folder / "libtrace-confirm"


def test_run_from_python_confirms_with_the_same_input_and_one_output(lab, kernel):
    (lab.folder / "input").write_text("fail")
    command = [sys.executable, lab.script(f"assert input() == 'fail'; print('once', flush=True); {STALE_CALL}")]
    with open(lab.folder / "input") as stdin, open(lab.folder / "output", "w") as stdout:
        done = libtrace.run(command, cwd=lab.folder, stdin=stdin, stdout=stdout, output=lab.trace, confirm=True)
    assert (done.returncode, done.report.findings[0].confirmed) == (-signal.SIGSEGV, True)
    assert (lab.folder / "output").read_text() == "once\n"
