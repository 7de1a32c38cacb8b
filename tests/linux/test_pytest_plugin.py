"""Real runs of pytest, with the plugin that the installed package declares."""

import os
import signal
import sys
import textwrap

import pytest

import libtrace

PYTEST = (
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "-p",
    "no:hypothesispytest",
    "--strict-markers",
)
COMMON = """
    import pytest, shutil
    def unloaded(name):
        kernel = load(shutil.copy("libkernel.so", f"./lib{name}.so"))
        function = kernel.scale
        load(shutil.copy("libregistry.so", f"./lib{name}_registry.so")).keep(function)
        close(kernel._handle)
        return function
    def test_healthy():
        pass
"""
HAZARDS = """
    @pytest.mark.parametrize("size", [7])
    def test_hazard(size):
        import libtrace
        libtrace.mark("plug-in")
        unloaded("hazard")
    @pytest.mark.libtrace_allow("dangling-reference")
    def test_known():
        unloaded("known")
    @pytest.mark.libtrace_allow
    def test_child():
        import subprocess
        assert subprocess.run([sys.executable, "-c", "import os; os.abort()"]).returncode
    def test_tidy():
        unloaded("tidy")
        load("./libtidy_registry.so").keep(None)
"""
CRASH = """
    @pytest.mark.libtrace_allow
    def test_crash():
        unloaded("crash")(1)
"""


@pytest.fixture
def suite(lab, kernel, registry):
    def write(source):
        (lab.folder / "pytest.ini").touch()
        lab.script(textwrap.dedent(COMMON) + textwrap.dedent(source), "test_it.py")

    return write


def findings(lab):
    [trace] = lab.folder.glob("**/*.jsonl")
    return {(each.severity, each.rule, each.during) for each in libtrace.analyze(trace).findings}


def test_plugin_does_nothing_without_its_flag(lab, suite):
    suite("""
        @pytest.mark.libtrace_allow
        def test_modules():
            own = {name for name in sys.modules if name.startswith("libtrace")}
            assert own == {"libtrace", "libtrace.errors", "libtrace.version", "libtrace.pytest_plugin"}
            assert "libtrace-recorder" not in open("/proc/self/maps").read()
    """)
    done = lab.run(*PYTEST)
    assert (done.returncode, done.stderr, "libtrace" in done.stdout) == (0, "", False), done.stdout
    assert list(lab.folder.glob("*.jsonl")) == []


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_hazard_fails_the_run_and_names_its_test(lab, suite, workers):
    suite(HAZARDS)
    done = lab.run(*PYTEST, "--libtrace", "--libtrace-output", "traces", "--libtrace-quarantine", *workers)
    assert (done.returncode, done.stderr) == (1, ""), done.stdout
    assert "5 passed" in done.stdout
    callers = [
        line.split("called from ")[1].partition(":")[0] for line in done.stdout.splitlines() if "called from" in line
    ]
    assert (set(callers), "  under " in done.stdout) == ({"test_it.py"}, False)
    failures = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert failures == ["FAILED test_it.py::test_hazard[7] > plug-in - libtrace: warning[dangling-reference]"]
    assert findings(lab) == {
        ("warning", "dangling-reference", "test_it.py::test_hazard[7] > plug-in"),
        ("note", "dangling-reference", "test_it.py::test_known"),
        ("note", "crash", "test_it.py::test_child"),
    }


def test_healthy_run_gets_one_line_also_when_libtrace_was_imported_first(lab, suite):
    suite("")
    source = f"import libtrace, pytest, sys; sys.exit(pytest.main([*{PYTEST[3:]}, '--libtrace', '-Werror']))"
    done = lab.run(sys.executable, "-c", source)
    assert (done.returncode, done.stderr, done.stdout.count("libtrace: ")) == (0, "", 1), done.stdout
    assert "libtrace: No faults; " in done.stdout


def test_crash_of_pytest_names_its_test(lab, suite):
    suite(CRASH)
    done = lab.run(*PYTEST, "--libtrace")
    assert done.returncode == -signal.SIGSEGV
    assert "error[use-after-unload]" in done.stderr
    assert "during     test_it.py::test_crash" in done.stderr


def test_crash_of_a_worker_is_in_the_summary(lab, suite):
    suite(CRASH)
    done = lab.run(*PYTEST, "--libtrace", "-n", "1", "--max-worker-restart=0")
    assert done.returncode == 1
    assert "FAILED test_it.py::test_crash - libtrace: error[use-after-unload]" in done.stdout
    assert "libtrace: " not in done.stderr


def test_crash_at_exit_is_told_after_pytests_summary(lab, suite):
    suite("""
        import atexit
        atexit.register(os.abort)
        @pytest.mark.libtrace_allow("crashes")
        def test_misspelled():
            pass
    """)
    done = lab.run(*PYTEST, "--libtrace")
    assert "libtrace_allow takes the names of rules, and 'crashes' is none of: " in done.stdout
    assert (done.returncode, findings(lab)) == (-signal.SIGABRT, {("error", "crash", None)})
    assert "error[crash]" in done.stderr


def test_plain_run_names_the_test_without_the_plugin(lab, suite):
    suite('def test_crash():\n    assert "libtrace" not in sys.modules\n    unloaded("crash")(1)')
    run = lab.traced(*PYTEST, env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert ("error", "use-after-unload", "test_it.py::test_crash") in findings(lab)
    assert [(each.kind, each.label, each.end_time is None) for each in run.root.marks] == [
        ("test", "test_it.py::test_healthy", False),
        ("test", "test_it.py::test_crash", True),
    ]
