import ctypes
import os
import signal
import subprocess
import sys

import pytest
from support.lab import WITHOUT_PTRACE

import libtrace

CHILD = 'load("./libkernel.so")'


def loaders_of_kernel(run):
    return [process for process in run.report.processes if run.libraries("libkernel.so", process)]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(lab, kernel, method):
    run = lab.python(f"""
        import multiprocessing
        def work():
            kernel = load("./libkernel.so")
            scale = kernel.scale
            close(kernel._handle)  # unload
            scale(1)
        if __name__ == "__main__":
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start()
            worker.join()
    """)
    [worker] = loaders_of_kernel(run)
    assert (run.status, worker.signal, run.finding.processes) == (0, "SIGSEGV", [worker.id])
    assert run.finding.unload_site == lab.site("unload")
    assert all(process.traced for process in run.report.processes)
    assert run.report.runs[0].survivors == []


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, '-I', 'child.py'])",
        "subprocess.run([sys.executable, 'child.py'], env={})",
        "subprocess.run([sys.executable, 'child.py'], env={f'V{n}': '1' for n in range(3000)})",
        "os.system(f'sh -c \"{sys.executable} child.py; true\"; true')",
        "os.waitpid(os.posix_spawn(sys.executable, [sys.executable, 'child.py'], os.environ), 0)",
        "os.execv(sys.executable, [sys.executable, 'child.py']) if os.fork() == 0 else os.wait()",
    ],
    ids=["isolated", "empty-environment", "huge-environment", "two-shells-deep", "posix_spawn", "fork-and-exec"],
)
def test_python_child(lab, kernel, start):
    lab.script(CHILD, "child.py")
    run = lab.python(f"import subprocess; {start}")
    root, child = run.report.processes
    assert loaders_of_kernel(run) == [child]
    assert (child.parent, child.argv[-1], child.exit, child.traced) == (root.id, "child.py", 0, True)
    assert len(run.libraries("libc.so.6", child)) == 1
    assert run.report.findings == []


@pytest.mark.parametrize("children", ["none", "python", "all"])
def test_exec_continues_the_commands_entry(lab, kernel, children):
    lab.script(CHILD, "child.py")
    run = lab.traced("env", "sh", "-c", f"exec {sys.executable} child.py", flags=["--children", children])
    [process] = run.report.processes
    assert (process.argv, process.traced) == ([sys.executable, "child.py"], True)
    assert (loaders_of_kernel(run), run.report.findings) == ([process], [])


def test_wrapper_script_that_execs_a_native_program(lab):
    lab.compile("app", "int *nowhere; int main(void) { return *nowhere; }")
    assert lab.traced("sh", "-c", "exec ./app").finding.symbol == "main"


@pytest.mark.parametrize(("children", "count"), [("none", 1), ("python", 3), ("all", 4)])
def test_children_option(lab, children, count):
    source = """
        import subprocess
        os._exit(0) if os.fork() == 0 else os.wait()
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        subprocess.run(["true"], check=True)
        try: subprocess.run(["no-such-program"])
        except FileNotFoundError: print("not found")
    """
    run = lab.python(source, flags=["--children", children])
    assert (run.stdout, run.report.findings) == ("not found\n", [])
    assert [(process.traced, process.exit) for process in run.report.processes] == [(True, 0)] * count


def test_child_killed_by_sigkill(lab):
    run = lab.python("os.kill(os.getpid(), signal.SIGKILL) if os.fork() == 0 else os.wait()")
    assert (run.report.processes[1].signal, run.finding.rule, run.finding.severity) == ("SIGKILL", "killed", "note")


def test_children_killed_at_the_gate_raise_no_alarm(lab):
    run = lab.python("""
        import subprocess
        for delay in range(0, 100, 10):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            time.sleep(delay / 1000)
            child.kill()
            assert child.wait() == -9
    """)
    assert (run.status, run.report.findings) == (0, [])


def test_survivor_is_listed_and_left_running(lab, kernel):
    source = """
        if os.fork() == 0:
            sys.stdin.readline()
            load("./libkernel.so")
            os.execv(sys.executable, [sys.executable, "-c", "print('survived')"])
    """
    with lab.start(source) as host:
        assert os.waitpid(host.pid, 0)[1] == 0
        stdout, stderr = host.communicate("go\n")
    assert stdout == "survived\n"
    assert "Still running at the end: python" in stderr
    assert "libkernel.so" in lab.trace.read_text()


STATIC = ("int main(void) { return 5; }", "-static")


def test_static_command_is_never_reported_as_clean(lab):
    run = lab.traced(lab.compile("app", *STATIC))
    assert (run.status, run.root.traced) == (5, False)
    assert (run.finding.rule, run.finding.severity) == ("incomplete-trace", "note")
    assert "app was not traced" in run.stderr
    assert "No faults" not in run.stderr


def test_static_child_is_a_gap_only_if_it_was_to_be_traced(lab):
    lab.compile("app", *STATIC)
    source = "import subprocess; subprocess.run(['./app'])"
    assert lab.python(source).report.findings == []
    run = lab.python(source, flags=["--children", "all"])
    assert (run.finding.rule, run.report.processes[1].traced) == ("incomplete-trace", False)


def test_command_that_a_debugger_holds_runs_untraced(lab):
    source = """
        #include <sys/ptrace.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char **arguments) {
            int status, child = fork();
            if (!child) { ptrace(PTRACE_TRACEME, 0, 0, 0); execv(arguments[1], arguments + 1); }
            while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) ptrace(PTRACE_CONT, child, 0, 0);
            return WEXITSTATUS(status);
        }
    """
    run = lab.traced(lab.compile("debugger", source), sys.executable, "-c", "print('ran')")
    assert (run.status, run.stdout) == (0, "ran\n")
    assert "is already tracing it" in run.finding.message


def test_command_is_traced_where_ptrace_is_forbidden(lab):
    done = lab.run(lab.compile("confine", WITHOUT_PTRACE), *lab.tracing(sys.executable, "-c", "print('ran')"))
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert libtrace.analyze(lab.trace).processes[0].traced


SANITIZED = """
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdlib.h>
    extern int __cxa_atexit(void (*)(void *), void *, void *);
    static void keep(void *block) {}
    static void *work(void *block) { __cxa_atexit(keep, malloc(64), 0); return 0; }
    int main(int count, char **arguments) {
        pthread_t thread;
        pthread_create(&thread, 0, work, 0);
        pthread_join(thread, 0);
        void *kernel = dlopen("./libkernel.so", RTLD_NOW);
        int (*scale)(int) = dlsym(kernel, "scale");
        dlclose(kernel);
        return count > 1 ? scale(1) : 6;
    }
"""


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_program_under_a_sanitizer_runs_as_it_would(lab, kernel, sanitizer):
    try:
        app = lab.compile("app", SANITIZED, f"-fsanitize={sanitizer}", "-ldl")
    except subprocess.CalledProcessError:
        pytest.skip("install the compiler's sanitizer libraries")
    if lab.run(app).returncode != 6:
        pytest.skip("this sanitizer does not work on this kernel")
    assert lab.same_as_untraced(app).report.findings == []
    run = lab.traced(app, "crash", flags=["--quarantine"])
    assert run.status == lab.run(app, "crash").returncode
    assert (run.finding.rule, run.finding.symbol) == ("use-after-unload", "scale")


def test_libtrace_inside_libtrace(lab, kernel):
    inner = [
        sys.executable,
        "-m",
        "libtrace",
        "run",
        "-o",
        "inner.jsonl",
        sys.executable,
        "-c",
        "import os; os.abort()",
    ]
    run = lab.traced(*inner)
    assert run.status == -signal.SIGABRT
    assert '"type":"fault"' in (lab.folder / "inner.jsonl").read_text()
    [note] = [each for each in run.report.findings if each.rule == "incomplete-trace"]
    assert note.message.endswith("was not traced: an inner libtrace traces it instead")


BY_DESCRIPTOR = {
    "fexecve": "os.execve(os.open(sys.executable, os.O_RDONLY), arguments, os.environ)",
    "execveat": "load(None).execveat(os.open('/', 0), sys.executable[1:].encode(), listed(arguments), listed([]), 0)",
}


@pytest.mark.parametrize("function", BY_DESCRIPTOR)
def test_exec_of_a_descriptor_is_followed(lab, function):
    if not hasattr(ctypes.CDLL(None), function):
        pytest.skip(f"this glibc lacks {function}")
    lab.script("ctypes.string_at(0)  # crash", "next.py")
    run = lab.python_same_as_untraced(f"""
        def listed(words): return (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words))
        arguments = [sys.executable, os.path.abspath("next.py")]
        try: os.execve(os.open("main.py", os.O_RDONLY), arguments, os.environ)
        except OSError as error: print(error.errno, flush=True)
        {BY_DESCRIPTOR[function]}
    """)
    assert lab.site("crash", "next.py") in [f"{each.path}:{each.line}" for each in run.finding.python_stack]


@pytest.mark.parametrize(
    ("start", "cause"), [("subprocess.run('./tool')", None), ("os.system('./tool; exit')", "inferred")]
)
def test_crash_of_an_untraced_child_is_reported(lab, start, cause):
    lab.compile("tool", "int main(void) { return *(volatile int *)0; }")
    finding = lab.python(f"import subprocess; {start}").finding
    assert (finding.rule, finding.signal, finding.cause) == ("crash", "SIGSEGV", cause)
    assert "libtrace run --children all " in finding.fix
    lab.run(*lab.libtrace_command, "run", "-o", lab.trace, "--force", *finding.experiment.argv[2:])
    assert [each.symbol for each in libtrace.analyze(lab.trace).findings] == ["main"]


@pytest.mark.parametrize("wrapper", ["timeout 60 {}", "{}; exit"])
def test_untraced_child_that_passes_on_a_crash_is_no_second_one(lab, wrapper):
    command = wrapper.format(f"{sys.executable} {lab.script('ctypes.string_at(0)', 'child.py')}")
    assert lab.python(f"os.system({command!r})").finding.python_stack


def test_untraced_child_that_fails_or_is_ended_is_no_crash(lab):
    run = lab.python("[os.system(each) for each in ('exit 3', 'kill $$', 'kill -9 $$', 'yes | true')]")
    assert (run.report.findings, len(run.report.processes)) == ([], 1)
