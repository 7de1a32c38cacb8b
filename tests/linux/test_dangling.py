"""The audit: warnings from a run that passes, and the holder of a pointer that crashes."""

import sys

import pytest
from support.lab import KERNEL, SCRATCH

from libtrace.findings import Holder

KEEP_AND_UNLOAD = """
    registry = load("./libregistry.so")
    kernel = load("./libkernel.so")
    registry.keep(kernel.scale)
    close(kernel._handle)  # unload
"""


def beyond_stays(run):
    return [each for each in run.report.findings if (each.rule, each.severity) != ("still-loaded", "note")]


def scratch(lab, register, then="", *flags):
    lab.library("scratch", SCRATCH, *flags)
    return lab.python(f"""
        scratch, (reader, writer) = load("./libscratch.so"), os.pipe()
        {register}  # register
        close(scratch._handle)  # unload
        {then}
    """)


def assert_warns(finding, library, symbol, holder):
    assert (finding.rule, finding.severity) == ("dangling-reference", "warning")
    assert (finding.library, finding.symbol, finding.holder) == (library, symbol, holder)


@pytest.mark.parametrize(
    ("function", "argument", "kind", "symbol", "remedy"),
    [
        ("add_key", "", "key-destructor", "callback", "pthread_key_delete"),
        ("add_signal", "signal.SIGUSR1", "signal-handler", "callback", "handler of SIGUSR1"),
        ("add_signal", "signal.SIGSEGV", "signal-handler", "callback", "handler of SIGSEGV"),
        ("add_on_exit", "", "exit-handler", "callback", "atexit"),
        ("add_python", "", "exit-handler", "callback", "atexit"),
        ("add_thread", "reader", "thread", "work", "join the thread"),
    ],
)
def test_each_holder_is_named_with_who_registered_it(lab, function, argument, kind, symbol, remedy):
    run = scratch(lab, f"scratch.{function}({argument})", "os._exit(0)")
    assert run.status == 0
    assert_warns(run.finding, "libscratch.so", symbol, Holder(kind=kind, library="libscratch.so", symbol=function))
    assert run.finding.unload_site == lab.site("unload")
    assert f"by {function} in libscratch.so, at main.py:3" in run.stderr
    assert remedy in run.finding.fix
    assert "-Wl,-z,nodelete" in run.finding.fix


@pytest.mark.parametrize(
    ("register", "then", "kind"),
    [
        ("scratch.add_key()", "ctypes.CDLL(None).pthread_exit(None)", "key-destructor"),
        ("scratch.add_signal(signal.SIGUSR1)", "os.kill(os.getpid(), signal.SIGUSR1)", "signal-handler"),
        ("scratch.add_on_exit()", "", "exit-handler"),
        ("scratch.add_thread(reader)", "os.write(writer, b'x'); time.sleep(60)", "thread"),
    ],
)
def test_reference_that_crashes_is_the_holder_and_no_second_finding(lab, register, then, kind):
    lab.library("unwinder", KERNEL, "-Wl,--no-as-needed", "-lgcc_s")  # pthread_exit would load this into the hole
    finding = scratch(lab, f'load("./libunwinder.so"); {register}', then).finding
    assert (finding.rule, finding.holder.kind, finding.holder.library) == ("use-after-unload", kind, "libscratch.so")


@pytest.mark.parametrize(
    ("register", "then", "flags"),
    [
        ("scratch.add_key(); scratch.add_signal(signal.SIGUSR1)", "", ["-DTIDY"]),
        ("scratch.add_key(); scratch.add_on_exit(); scratch.add_thread(reader)", "", ["-Wl,-z,nodelete"]),
        ("scratch.add_key(); key = scratch.key_number()", "ctypes.CDLL(None).pthread_key_delete(key)", []),
        ("scratch.add_signal(signal.SIGUSR1)", "signal.signal(signal.SIGUSR1, signal.SIG_IGN)", []),
        ("scratch.add_thread(reader); os.write(writer, b'x'); scratch.join()", "", []),
    ],
    ids=["tidies-up", "stays-mapped", "key-deleted-later", "handler-restored-later", "thread-joined"],
)
def test_no_warning(lab, register, then, flags):
    run = scratch(lab, register, then, *flags)
    assert (run.status, beyond_stays(run)) == (0, [])


def test_thread_of_the_program_that_will_return_into_the_library(lab):
    lab.library("waiter", "#include <unistd.h>\nint wait_here(void) { return pause() + 1; }")
    run = lab.python("""
        waiter = load("./libwaiter.so")
        threading.Thread(target=waiter.wait_here, daemon=True).start()
        time.sleep(0.5)
        close(waiter._handle)
    """)
    assert_warns(run.finding, "libwaiter.so", "wait_here", Holder(kind="thread"))


def test_thread_that_has_left_the_library_is_no_warning(lab, kernel):
    run = lab.python("""
        kernel = load("./libkernel.so")
        threading.Thread(target=lambda: (kernel.scale(1), time.sleep(60)), daemon=True).start()
        time.sleep(0.5)
        close(kernel._handle)
    """)
    assert (run.status, run.report.findings) == (0, [])


def test_crash_with_signals_blocked_is_explained_by_the_audit(lab):
    block = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV]); scratch.add_thread(reader)"
    finding = scratch(lab, block, "os.write(writer, b'x'); time.sleep(60)").finding
    assert (finding.rule, finding.cause, finding.symbol) == ("use-after-unload", "inferred", "work")


def test_global(lab, kernel, registry):
    run = lab.python(KEEP_AND_UNLOAD)
    assert_warns(run.finding, "libkernel.so", "scale", Holder(kind="global", library="libregistry.so", symbol="saved"))
    assert run.finding.fix.startswith("Clear saved before the unload")
    assert "No faults" not in run.stderr


@pytest.mark.parametrize(
    "then",
    [
        "registry.keep(None)",
        "import atexit; atexit.register(registry.keep, None)",
        "close(registry._handle)",
        "kernel = load('./libkernel.so'); registry.keep(kernel.scale); registry.fire(1)",
        "os._exit(0) if os.fork() == 0 else os.wait(); registry.keep(None)",
    ],
    ids=["cleared", "cleared-at-exit", "holder-unloaded", "reloaded", "cleared-after-a-fork"],
)
def test_global_that_is_cleared_later(lab, kernel, registry, then):
    run = lab.python(f"{KEEP_AND_UNLOAD}    {then}")
    assert run.records("reference")
    assert (run.status, run.report.findings) == (0, [])


def test_holder_and_caller_after_a_tail_call(lab, kernel):
    source = "static int (*saved)(int); void keep(void *f) { saved = f; } int fire(int x) { return saved(x); }"
    lab.library("registry", source, "-O2")
    finding = lab.python(f"{KEEP_AND_UNLOAD}    registry.fire(1)").finding
    assert finding.holder == Holder(kind="global", library="libregistry.so", symbol="saved")
    assert finding.caller.symbol == "fire"


def test_global_is_not_blamed_for_a_call_from_python(lab, kernel, registry):
    error, warning = lab.python(f"{KEEP_AND_UNLOAD}    kernel.scale(1)").report.findings
    assert (error.rule, error.holder, warning.holder.symbol) == ("use-after-unload", None, "saved")


def test_holder_of_a_data_pointer(lab):
    lab.library("kernel", "int scale[64];")
    lab.library("registry", "static int *saved; void keep(int *p) { saved = p; } int fire(int i) { return saved[i]; }")
    finding = lab.python(f"{KEEP_AND_UNLOAD}    registry.fire(40)").finding
    assert (finding.access, finding.holder.symbol) == ("read", "saved")


def test_table_of_pointers_is_one_finding(lab, kernel):
    names = [f"entry{number}" for number in range(10)]
    lab.library(
        "registry", f"void {', '.join('*' + name for name in names)}; void keep(void *f) {{ {'='.join(names)} = f; }}"
    )
    run = lab.python(KEEP_AND_UNLOAD)
    assert run.finding.holder.library == "libregistry.so"
    assert "9 more like it" in run.stderr


def test_old_return_address_and_base_address_are_no_warning(lab):
    lab.library("kernel", "int scale(void (*note)(void)) { note(); return 1; }")
    source = """
        #include <dlfcn.h>
        void *caller, *base;
        void note(void) { Dl_info info; caller = __builtin_return_address(0); dladdr(caller, &info); base = info.dli_fbase; }
    """  # noqa: E501
    lab.library("profiler", source)
    run = lab.python('p, k = load("./libprofiler.so"), load("./libkernel.so"); k.scale(p.note); close(k._handle)')
    assert (run.status, run.report.findings) == (0, [])


def test_pointer_to_freed_memory_that_a_library_comes_to_cover(lab):
    lab.library("large", "char workspace[8 << 20];")
    source = """
        #include <sys/mman.h>
        char *stale;
        void use_buffer(void) { stale = mmap(0, 8 << 20, 3, 0x22, -1, 0); munmap(stale, 8 << 20); stale += 4 << 20; }
    """
    lab.library("sloppy", source)
    run = lab.python("""
        sloppy = load("./libsloppy.so")
        sloppy.use_buffer()
        large = load("./liblarge.so")
        start = ctypes.cast(large.workspace, ctypes.c_void_p).value
        print(start < ctypes.c_void_p.in_dll(sloppy, "stale").value < start + (8 << 20))
        close(large._handle)
    """)
    assert (run.stdout, run.report.findings) == ("True\n", [])


def test_audit_survives_protected_and_enormous_data(lab, kernel):
    source = """
        #include <sys/mman.h>
        char guarded[3 * 4096] __attribute__((aligned(4096))) = {1};
        void *saved[1 << 27];
        void keep(void *f) { mprotect(guarded + 4096, 4096, PROT_NONE); saved[100000000] = f; }
    """
    lab.library("registry", source)
    assert lab.python(KEEP_AND_UNLOAD).finding.holder.symbol == "saved"


def test_audit_while_other_threads_load_unload_and_exit(lab):
    source = """
        #include <dlfcn.h>
        #include <pthread.h>
        #include <unistd.h>
        static void *brief(void *unused) { usleep(100); return unused; }
        static void *churn(void *unused) { for (;;) { pthread_t t; pthread_create(&t, 0, brief, 0); pthread_join(t, 0); } }
        static void *cycle(void *name) { for (;;) dlclose(dlopen(name, RTLD_NOW)); }
        int main(int count, char **names) {
            pthread_t thread;
            while (--count) { pthread_create(&thread, 0, cycle, names[count]); pthread_create(&thread, 0, churn, 0); }
            usleep(700000);
        }
    """  # noqa: E501
    app = lab.compile("app", source, "-ldl")
    libraries = [lab.library(f"kernel{number}", KERNEL) for number in range(4)]
    for _ in range(3):
        run = lab.traced(app, *libraries)
        assert (run.status, run.report.findings) == (0, [])
        assert run.records("audit")


SYSTEM_LIBRARIES = (
    "libz.so.1 libbz2.so.1.0 liblzma.so.5 libzstd.so.1 liblz4.so.1 libexpat.so.1 libsqlite3.so.0 libuuid.so.1 "
    "libblkid.so.1 libmount.so.1 libpcre2-8.so.0 libtinfo.so.6 libncursesw.so.6 libreadline.so.8 libgmp.so.10 "
    "libmpfr.so.6 libmpc.so.3 libisl.so.23 libcrypt.so.1 libacl.so.1 libattr.so.1 libcap.so.2 libseccomp.so.2 "
    "libselinux.so.1 libgcrypt.so.20 libgpg-error.so.0 libnettle.so.8 libtasn1.so.6 libunistring.so.2 libidn2.so.0 "
    "libcrypto.so.3 libssl.so.3 libstdc++.so.6 libgomp.so.1 libatomic.so.1 libresolv.so.2 libpam.so.0 libudev.so.1"
)


def test_system_libraries(lab):
    run = lab.python(f"""
        for name in {SYSTEM_LIBRARIES.split()}:
            try: close(load(name)._handle)
            except OSError: pass
    """)
    assert len({library.name for library in run.root.libraries if library.unload_time}) >= 10
    assert (run.status, beyond_stays(run)) == (0, [])


TAKEOVER = """
    registry, kernel = load("./libregistry.so"), load("./libadd.so")
    registry.keep(kernel.op_add)
    close(kernel._handle)
    load("./libmul.so")
    print(registry.fire(5))
"""


@pytest.fixture
def twins(lab, registry):
    lab.library("add", "char workspace[3 << 20]; int op_add(int x) { return x + 10; }")
    lab.library("mul", "char workspace[3 << 20]; int op_mul(int x) { return x * 10; }")


def test_address_taken_over_by_another_library(lab, twins):
    run = lab.python(TAKEOVER)
    assert (run.stdout, run.finding.symbol, run.finding.cause) == ("51\n", "op_add", "address-reused")
    assert "libmul.so has taken over the address" in run.finding.message
    assert "silently reaches op_mul" in run.stderr


def test_quarantine_turns_that_into_a_fault(lab, twins):
    finding = lab.python(TAKEOVER, flags=["--quarantine"]).finding
    assert (finding.rule, finding.symbol, finding.holder.symbol) == ("use-after-unload", "op_add", "saved")


def test_quarantine_catches_reads(lab):
    lab.library("table", "int table[4];")
    source = 't = load("./libtable.so"); table = t.table; close(t._handle); ctypes.string_at(table, 4)'
    finding = lab.python(source, flags=["--quarantine"]).finding
    assert (finding.rule, finding.symbol) == ("use-after-unload", "table")


@pytest.mark.parametrize(("size", "cycles", "most"), [(1, 3000, 30 << 20), (1 << 30, 40, 17 << 30)])
def test_quarantine_is_bounded(lab, size, cycles, most):
    lab.library("large", f"char workspace[{size}];")
    source = f"""
        mapped = lambda: int(open("/proc/self/statm").read().split()[0]) * 4096
        before = mapped()
        for _ in range({cycles}): close(load("./liblarge.so")._handle)
        print(mapped() - before)
    """
    assert most / 3 < int(lab.python(source, flags=["--quarantine"]).stdout) < most


@pytest.mark.parametrize("name", ["libkernel.so", "libkernel", "libk*", "lib[j-l]erne?.so", "*/libkernel.so"])
def test_keep_loaded(lab, kernel, registry, name):
    run = lab.python(f"{KEEP_AND_UNLOAD}    print(registry.fire(1))", flags=["--keep-loaded", name])
    assert (run.status, run.stdout, run.report.findings) == (0, "4\n", [])
    assert [library.name for library in run.root.libraries if library.kept] == ["libkernel.so"]
    assert "libkernel.so kept loaded" in run.stderr


def test_keep_loaded_pins_a_dependency_in_a_child_and_nothing_else(lab, kernel):
    lab.library("top", KERNEL, "-Wl,--no-as-needed", "-L.", "-lkernel", "-Wl,-rpath,$ORIGIN")
    lab.script('close(load("./libtop.so")._handle)', "child.py")
    flags = ["--keep-loaded", "libkernel.so", "--keep-loaded", "libto"]
    run = lab.python("os.system(sys.executable + ' child.py')", flags=flags)
    child = run.report.processes[1]
    assert [library.name for library in child.libraries if library.unload_time] == ["libtop.so"]
    assert "--keep-loaded libto matched no library" in run.stderr


def test_suggested_command_confirms_the_diagnosis(lab, kernel, registry):
    fix = lab.python(f"{KEEP_AND_UNLOAD}    registry.fire(1)").finding.fix
    command = fix.partition("To confirm: libtrace")[2]
    assert lab.run("sh", "-c", f"{sys.executable} -m libtrace {command}").returncode == 0


@pytest.mark.parametrize(
    ("level", "ending", "status"),
    [
        ("error", "", 0),
        ("warning", "", 1),
        ("note", "", 1),
        ("warning", "sys.exit(3)", 3),
        ("note", "registry.keep(0)", 0),
    ],
)
def test_fail_on(lab, kernel, registry, level, ending, status):
    run = lab.python(f"{KEEP_AND_UNLOAD}    {ending}", flags=["-q", "--fail-on", level])
    assert run.status == status
    assert ("dangling-reference" in run.stderr) == (status == 1)


def test_fail_on_error_sees_a_child_that_crashed(lab):
    assert lab.python("os.abort() if os.fork() == 0 else os.wait()", flags=["--fail-on", "error"]).status == 1


def test_fail_on_does_not_pass_an_untraced_command(lab):
    app = lab.compile("app", "int main(void) {}", "-static")
    assert lab.traced(app, flags=["--fail-on", "warning"]).status == 125
