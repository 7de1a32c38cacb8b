"""Joining a running process, and leaving it."""

import os

import pytest

from libtrace.findings import Holder
from windows.lab import ACCESS_VIOLATION, ENGINE, KERNEL, SCRATCH

pytestmark = pytest.mark.wine

ROUNDS = int(os.environ.get("LIBTRACE_TEST_ROUNDS", "2"))


def test_crash_with_a_pointer_from_before(lab, kernel):
    lab.library("engine", ENGINE, cxx=True)
    target = lab.target("""
        engine, kernel = load("./engine.dll"), load("./kernel.dll")
        engine.keep(kernel.scale)
        pause()
        close(kernel._handle)  # unload
        close(engine._handle)
    """)
    host = lab.attach(target.pid)
    target.resume().finish()
    run = lab.attached(host)
    finding = run.finding
    assert (run.status, finding.rule, finding.symbol) == (0, "use-after-unload", "scale")
    assert (finding.load_site, finding.unload_site) == (None, lab.site("unload"))
    assert (finding.holder.symbol, finding.handler.library) == ("cache", "engine.dll")
    assert run.libraries("kernel.dll")[0].before_attach
    assert "not the main thread" not in run.stderr


def test_callbacks_and_threads_from_before(lab):
    lab.library("scratch", SCRATCH)
    target = lab.target("""
        scratch = load("./scratch.dll")
        scratch.add_slot(), scratch.add_handler(), scratch.add_thread(kernel32.CreateEventW(0, 0, 0, 0))
        pause()
        close(scratch._handle)
    """)
    host = lab.attach(target.pid)
    assert target.resume().finish() == 0
    found = {(each.holder.kind, each.symbol, each.severity) for each in lab.attached(host).report.findings}
    expected = {"fls-callback": "forget", "exception-handler": "watch", "thread": "work"}
    assert found == {(kind, symbol, "warning") for kind, symbol in expected.items()}


def test_leaves_the_process_running_and_joins_again(lab, kernel, registry):
    target = lab.target("""
        registry = load("./registry.dll")
        pause()
        close(load("./kernel.dll")._handle)
        pause()
        kernel = load("./kernel.dll")  # load
        registry.keep(kernel.scale)
        close(kernel._handle)
        print("done")
    """)
    first = lab.attached(lab.attach(target.pid, "--duration", "0"))
    assert (first.status, first.report.complete, "was left running" in first.stderr) == (0, True, True)
    size = lab.trace.stat().st_size
    target.resume().await_pause()
    assert lab.trace.stat().st_size == size
    host = lab.attach(target.pid)
    assert (target.resume().finish(), target.stdout) == (0, "done\n")
    finding = lab.attached(host).finding
    assert (finding.load_site, finding.holder) == (
        lab.site("load"),
        Holder(kind="global", library="registry.dll", symbol="saved"),
    )


def test_children_that_run_and_that_come_later(lab):
    lab.script("pause(); ctypes.c_char.from_address(8).value", "child.py")
    target = lab.target("""
        child = subprocess.Popen([sys.executable, "child.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child.stdout.readline()
        pause()
        child.communicate()
        subprocess.run([sys.executable, "-c", "pass"])
    """)
    host = lab.attach(target.pid, processes=2)
    target.resume().finish()
    run = lab.attached(host)
    assert [(process.exit, process.traced) for process in run.report.processes] == [
        (0, True),
        (ACCESS_VIOLATION, True),
        (0, True),
    ]
    assert (run.finding.rule, run.finding.processes) == ("crash", [run.report.processes[1].id])


def test_rounds_over_a_process_that_loads_and_unloads(lab):
    for number in range(2):
        lab.library(f"kernel{number}", KERNEL)
    target = lab.target("""
        def churn(number):
            while not finished:
                kernel = load(f"./kernel{number}.dll")
                assert kernel.scale(1) == 3
                kernel32.FreeLibrary(ctypes.c_void_p(kernel._handle))
                time.sleep(0.001)
        finished, threads = False, [threading.Thread(target=churn, args=[number]) for number in range(2)]
        for thread in threads: thread.start()
        pause()
        finished = True
    """)
    for _ in range(ROUNDS):
        run = lab.attached(lab.attach(target.pid, "--duration", "0.3"))
        assert (run.status, run.report.findings) == (0, []), run.stderr
        assert any(library.unload_site for library in run.root.libraries)
    assert (target.resume().finish(), target.stderr) == (0, "")


def test_refusals_leave_the_process_and_the_files_alone(lab):
    target = lab.target("pause(); print('done')")
    host = lab.attach(target.pid)
    (lab.folder / "old.jsonl").write_text("precious")
    for pid, words in [(target.pid, "another libtrace"), (2**30, "no such process"), (2**70, "no such process")]:
        done = lab.libtrace("attach", "-o", "old.jsonl", "--force", str(pid))
        assert (done.returncode, len(done.stderr.splitlines()), words in done.stderr) == (125, 1, True), done.stderr
    assert (lab.folder / "old.jsonl").read_text() == "precious"
    assert (target.resume().finish(), target.stdout, lab.attached(host).root.exit) == (0, "done\n", 0)
