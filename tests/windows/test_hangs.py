"""--timeout, and the threads of runtimes."""

import pytest

pytestmark = pytest.mark.wine


def test_hang_shows_every_thread_of_every_process(lab):
    lab.script("time.sleep(100)  # child", "child.py")
    source = """
        threading.Thread(target=lambda: time.sleep(100)).start()  # thread
        subprocess.run([sys.executable, os.path.abspath("child.py")])  # main
    """
    run = lab.python(source, flags=["--timeout", "6"])
    threads = [thread for process in run.report.processes for thread in process.threads if thread.python_stack]
    sites = {f"{line.path}:{line.line}" for thread in threads for line in thread.python_stack}
    assert {lab.site("thread"), lab.site("main"), lab.site("child", "child.py")} <= sites
    assert (run.status, run.finding.rule, run.report.runs[0].survivors) == (124, "hang", [])


def test_dll_main_that_waits_for_a_thread(lab):
    eager = """
        static DWORD WINAPI work(void *unused) { return 0; }
        BOOL WINAPI DllMain(HINSTANCE self, DWORD why, void *unused) {
            return why != DLL_PROCESS_ATTACH || !WaitForSingleObject(CreateThread(0, 0, work, 0, 0, 0), INFINITE);
        }
    """
    lab.library("eager", eager)
    finding = lab.python('load("./eager.dll")  # load', flags=["--timeout", "4"]).finding
    assert (finding.rule, finding.library, finding.load_site) == ("loader-deadlock", "eager.dll", lab.site("load"))


def test_limit_that_is_set_too_late(lab):
    run = lab.python('import numpy\nos.environ["OMP_NUM_THREADS"] = "1"\nprint(os.cpu_count())')
    expected = [("thread-limit-ignored", "too-late")] * (int(run.stdout) > 1)
    assert [(finding.rule, finding.cause) for finding in run.report.findings] == expected


def test_microsofts_openmp(lab):
    original = lab.microsofts_library("vcomp140.dll")
    [runtime] = lab.python(f"load({original!r})").root.runtimes
    assert (runtime.kind, runtime.vendor, runtime.version[:3]) == ("openmp", "Microsoft", "14.")
