"""Traced, a program behaves as it does untraced."""

import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.lab import KERNEL, is_alive, wait_until

import libtrace

COUNT_SIGNALS = """
    received = []
    signal.signal(signal.{name}, lambda *_: received.append(1))
    print("ready")
    while not received: time.sleep(0.01)
    time.sleep(0.5)
    print("received", len(received))
    sys.exit(7)
"""


def test_streams_and_status(lab):
    run = lab.python_same_as_untraced("print(sys.stdin.read().upper()); sys.exit('gave up')", input="text")
    assert (run.status, run.stdout, run.stderr) == (1, "TEXT\n", "gave up\n")


def test_healthy_program_gets_one_line(lab):
    run = lab.python("print('done')")
    assert re.fullmatch(r"libtrace: .* exited with status 0 after .* libraries in 1 process\. Trace: \S+\n", run.stderr)


@pytest.mark.parametrize("preload", [None, "", "libm.so.6"])
def test_environment(lab, preload):
    environment = {
        "PATH": os.environ["PATH"],
        "Z": "1",
        **({} if preload is None else {"LD_PRELOAD": preload}),
        "A": "",
    }
    assert "Z=1" in lab.same_as_untraced("env", env=environment).stdout


def test_threads_descriptors_and_signal_state(lab):
    source = """
        print(len(os.listdir("/proc/self/task")), [os.open("/", os.O_RDONLY) for _ in range(60)])
        print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
        print(__import__("resource").getrlimit(7), os.getpgrp(), os.getsid(0))
    """

    def unusual_start():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 4096))

    assert lab.python_same_as_untraced(source, preexec_fn=unusual_start).stdout.startswith("1 [3, 4, 5")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="on arm64, that would take BTI from all of the code")
def test_probes_do_not_split_the_code_of_libc_or_python(lab):
    run = lab.python_same_as_untraced("""
        found = []
        for line in open("/proc/self/maps"):
            span, rights, *_, path = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            name = os.path.basename(path)
            if "x" in rights and name.startswith(("libc.", "libc-", "ld-", "libpython", "python")):
                found.append((name, rights, end - start))
        sizes = {name: sum(size for other, _, size in found if other == name) for name, _, _ in found}
        print(sorted(each for each in found if sizes[each[0]] <= 8 * 2**20))  # larger code is left split
    """)
    assert "libc" in run.stdout


def test_sigpipe_still_kills(lab):
    source = "#include <unistd.h>\nint main(void) { int p[2]; pipe(p); close(p[0]); write(p[1], p, 1); }"
    assert lab.same_as_untraced(lab.compile("app", source)).status == -signal.SIGPIPE


def test_constructors_get_the_programs_arguments(lab):
    source = """
        #include <errno.h>
        #include <stdio.h>
        __attribute__((constructor)) void show(int count, char **words) {
            printf("%d %s %s\\n", count, words[1], program_invocation_short_name);
        }
    """
    lab.library("show", source)
    app = lab.compile("app", '#include <dlfcn.h>\nint main(void) { dlopen("./libshow.so", RTLD_NOW); }', "-ldl")
    assert lab.same_as_untraced(app, "word").stdout == "2 word app\n"


def test_process_exits_normally_with_its_last_thread(lab):
    source = """
        #include <pthread.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void cleaned(void *unused) { printf("cancelled "); }
        static void *await_child(void *unused) { pthread_cleanup_push(cleaned, 0); wait(0); pthread_cleanup_pop(0); }
        int main(void) {
            pthread_t thread;
            if (!fork()) { sleep(1); _exit(0); }
            pthread_create(&thread, 0, await_child, 0);
            usleep(100000);
            printf("%d ", setuid(getuid()));
            pthread_cancel(thread);
            pthread_exit(0);
        }
    """
    assert lab.same_as_untraced(lab.compile("app", source, "-fexceptions")).stdout == "0 cancelled "


def test_dlerror_and_errno(lab):
    source = """
        #include <dlfcn.h>
        #include <errno.h>
        #include <stdio.h>
        #include <unistd.h>
        static void show(void) { const char *text = dlerror(); printf("%s %d\\n", text ? text : "none", errno); }
        int main(int count, char **words) {
            show();
            dlopen("liboptional.so.9", RTLD_NOW); show(); show();
            void *handle = dlopen("libm.so.6", RTLD_NOW); show();
            dlsym(handle, "absent"); show();
            dlclose(handle); show();
            execv("/", words); show();
        }
    """
    assert "liboptional.so.9: cannot open" in lab.same_as_untraced(lab.compile("app", source, "-ldl")).stdout


def test_origin_and_runpath_of_the_caller(lab):
    (lab.folder / "deep").mkdir()
    for name in ("one", "two"):
        lab.compile(f"deep/lib{name}.so", KERNEL, "-shared", "-fPIC")
    source = "#include <dlfcn.h>\nint opens(const char *name) { return dlopen(name, RTLD_NOW) != 0; }"
    lab.compile("deep/libfront.so", source, "-shared", "-fPIC", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    run = lab.python(
        'front = load("deep/libfront.so"); print(front.opens(b"libone.so"), front.opens(b"$ORIGIN/libtwo.so"))'
    )
    assert run.stdout == "1 1\n"


def test_program_that_handles_its_own_faults(lab):
    source = """
        #include <signal.h>
        #include <stdio.h>
        #include <sys/mman.h>
        static char *page;
        static int faults;
        static void open_page(int number, siginfo_t *info, void *context) { faults += info->si_addr == page; mprotect(page, 1, 3); }
        int main(void) {
            struct sigaction action = {.sa_sigaction = open_page, .sa_flags = SA_SIGINFO}, old;
            sigaction(SIGSEGV, &action, &old);
            printf("%d ", old.sa_handler == SIG_DFL);
            page = mmap(0, 1, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int round = 0; round < 5000; round++) { mprotect(page, 1, 0); *(volatile char *)page = 1; }
            sigaction(SIGSEGV, &old, &action);
            printf("%d %d", faults, action.sa_sigaction == open_page);
            return 3;
        }
    """  # noqa: E501
    run = lab.same_as_untraced(lab.compile("app", source))
    assert (run.stdout, run.report.findings) == ("1 5000 1", [])
    assert len(run.records("fault")) < 100


def test_faulthandler_prints_the_same(lab):
    script = lab.script("import faulthandler; faulthandler.enable(); ctypes.string_at(0)")
    plain, traced = lab.run(sys.executable, script), lab.traced(sys.executable, script, flags=["-q"])
    assert traced.status == plain.returncode == -signal.SIGSEGV
    assert re.sub("0x\\w+", "", traced.stderr) == re.sub("0x\\w+", "", plain.stderr)


def test_libtrace_leaves_no_core_of_its_own(lab):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    with lab.start(
        "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()", preexec_fn=allow_cores
    ) as host:
        status = os.waitpid(host.pid, 0)[1]
    assert (os.WTERMSIG(status), os.WCOREDUMP(status)) == (signal.SIGABRT, False)


def read_terminal_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    return seen


def test_terminal_input_and_ctrl_c(lab):
    script = lab.script(
        "print('hello', open('/dev/tty').readline(), sys.stdin.isatty())"
        + COUNT_SIGNALS.format(name="SIGINT").replace("\n    ", "\n")
    )
    terminal, other_end = pty.openpty()
    command = ["setsid", "--ctty", *lab.tracing(sys.executable, script)]
    with subprocess.Popen(command, cwd=lab.folder, stdin=other_end, stdout=other_end, stderr=other_end) as host:
        os.close(other_end)
        os.write(terminal, b"world\n")
        assert b"hello world\r\n True" in read_terminal_until(terminal, b"ready")
        os.write(terminal, b"\x03")
        assert b"received 1" in read_terminal_until(terminal, b"Trace:")
    os.close(terminal)
    assert host.returncode == 7


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-libtrace", "to-the-group"])
def test_signal_reaches_the_program_once(lab, name, send):
    with lab.start(COUNT_SIGNALS.format(name=name)) as host:
        assert host.stdout.readline() == "ready\n"
        send(host.pid, signal.Signals[name])
        assert host.communicate()[0] == "received 1\n"
    assert host.returncode == 7


def test_closing_a_pipe_is_seen_at_once(lab):
    with lab.start("os.close(1); sys.stdin.readline(); os._exit(0)") as host:
        assert host.stdout.read() == ""
        assert host.poll() is None
        host.stdin.close()
    assert host.returncode == 0


def test_program_goes_on_when_libtrace_is_killed(lab, kernel):
    source = """
        import subprocess
        print("ready")
        sys.stdin.readline()
        kernel = load("./libkernel.so")
        scale = kernel.scale
        close(kernel._handle)
        subprocess.run([sys.executable, "-c", "print('child')"])
        print("went on")
        scale(1)
    """
    with lab.start(source) as host:
        assert host.stdout.readline() == "ready\n"
        children = psutil.Process(host.pid).children()
        host.kill()
        host.wait()
        assert host.communicate("go\n") == ("child\nwent on\n", "")
    wait_until(lambda: not any(map(is_alive, children)))
    report = libtrace.analyze(lab.trace)
    assert not report.complete
    assert (report.findings[0].rule, report.findings[0].symbol) == ("use-after-unload", "scale")
    assert "cut" in [finding.cause for finding in report.findings]


def test_program_goes_on_when_libtrace_is_killed_while_it_waits_at_the_gate(lab):
    source = """
        import subprocess
        os.kill(os.getppid(), signal.SIGSTOP)
        child = subprocess.Popen([sys.executable, "-c", "print('child ran')"])
        time.sleep(0.3)
        os.kill(os.getppid(), signal.SIGKILL)
        child.wait()
    """
    with lab.start(source) as host:
        assert host.communicate() == ("child ran\n", "")


def test_program_goes_on_whenever_libtrace_is_killed_during_its_start(lab, kernel):
    for step in range(20):
        with lab.start('close(load("./libkernel.so")._handle); print("went on")') as host:
            wait_until(lambda: psutil.Process(host.pid).children())
            time.sleep(step * 0.015)
            host.kill()
            assert host.communicate()[0] == "went on\n"


def test_program_goes_on_at_its_file_size_limit(lab, kernel):
    source = """
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        close(load("./libkernel.so")._handle)
        print("went on")
    """
    run = lab.python(source)
    assert (run.status, run.stdout, run.finding.cause) == (0, "went on\n", "lost-records")
    assert not run.report.complete


def test_program_goes_on_when_the_disk_is_full_from_the_start(lab):
    done = lab.libtrace("run", "-o", "/dev/full", "--force", sys.executable, "-c", "print('went on')")
    assert (done.returncode, done.stdout) == (0, "went on\n")
    assert "No space left on device" in done.stderr
    assert "No faults" not in done.stderr


def test_program_goes_on_when_the_disk_fills(lab, kernel):
    (lab.folder / "disk").mkdir()
    in_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k tmpfs disk && exec "$@"', "sh"]
    if lab.run(*in_small_disk, "true").returncode:
        pytest.skip("this user cannot mount a file system")
    script = lab.script('for _ in range(500): close(load("./libkernel.so")._handle)\nprint("went on")')
    done = lab.run(*in_small_disk, sys.executable, "-m", "libtrace", "run", "-o", "disk/", sys.executable, script)
    assert (done.returncode, done.stdout) == (0, "went on\n")
    assert "records could not be written" in done.stderr


def test_program_that_reuses_every_descriptor_gets_none_of_our_bytes(lab, kernel):
    run = lab.python("""
        os.closerange(3, 65536)
        own = os.open("own.txt", os.O_CREAT | os.O_WRONLY)
        for number in range(own + 1, min(1100, os.sysconf("SC_OPEN_MAX") - 8)): os.dup2(own, number)
        close(load("./libkernel.so")._handle)  # cycle
        time.sleep(0.2)
    """)
    assert (run.status, (lab.folder / "own.txt").read_bytes()) == (0, b"")
    assert [library.unload_site for library in run.libraries("libkernel.so")] == [lab.site("cycle")]


def test_file_that_takes_the_traces_name_gets_none_of_our_bytes(lab, kernel):
    run = lab.python("""
        os.rename("trace.jsonl", "moved.jsonl")
        open("trace.jsonl", "w").close()
        os.closerange(3, 65536)
        load("./libkernel.so")
    """)
    assert (run.status, lab.trace.read_bytes()) == (0, b"")


def test_no_temporary_file_and_no_process_is_left(lab, no_cache):
    private = lab.folder / "private"
    private.mkdir()
    folders = dict.fromkeys(["TMPDIR", "HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"], str(private))
    with lab.start("print('ready'); sys.stdin.readline()", env={**os.environ, **folders}) as host:
        host.stdout.readline()
        family = psutil.Process(host.pid).children(recursive=True)
        host.communicate("go\n")
    assert family
    assert (list(filter(is_alive, family)), list(private.iterdir())) == ([], [])


def test_libtrace_connects_to_nothing_else(lab, no_cache):
    if not shutil.which("strace"):
        pytest.skip("install strace")
    # Every thread of libtrace is followed, but no program that it starts.
    watch = ["strace", "-f", "--detach-on=execve", "-e", "trace=connect", "-o", "calls"]
    assert lab.run(*watch, *lab.tracing("true")).returncode == 0
    assert libtrace.analyze(lab.trace).processes[0].traced
    calls = [line for line in (lab.folder / "calls").read_text().splitlines() if "connect(" in line]
    assert [line for line in calls if "/proc/self/libtrace-no-device" not in line] == []
