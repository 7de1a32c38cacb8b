"""Why a crash happened, and whose it is. Each fix is applied, and the program then runs well."""

import os
import shutil
import signal
import sys

import pytest
from support.environments import details, install
from support.runtime_files import loud, need
from support.samples import Sample

NEW_TABLE = "static OpTable &table = *new OpTable;"
RENAMED = (
    'with open("build/next.bin", "wb") as file:\n    file.write(b"")\nos.replace("build/next.bin", "build/shard.bin")\n'
)
# Its sample; the library; what the summary has; and the fix, as a file with its old and new text.
DIAGNOSES = {
    "mapped-file": (
        "cut_shard",
        None,
        ["shard.bin", "16 bytes"],
        ("train.py", 'with open("build/shard.bin", "wb") as file:\n    file.write(b"the next version")\n', RENAMED),
    ),
    "cpu-feature": ("other_processor", "libhashing.so", ["XOP", "vprotd"], ("train.py", "-mxop", "-march=native")),
    "heap-corruption": ("damaged_heap", "libcache.so", ["earlier", "cache.c:3"], ("decoder.c", " + PADDING", "")),
    "uncaught-exception": (
        "uncaught_exception",
        "libreader.so",
        ["std::out_of_range: row 9 of 4", "read_ahead", "train.py:11"],
        ("train.py", "fetch(9)", "fetch(3)"),
    ),
    "destruction-order": (
        "destroyed_static",
        "libcore.so",
        ["op_table()::table", "OpTable::~OpTable", "Registration::~Registration"],
        ("core.cpp", "static OpTable table;", NEW_TABLE),
    ),
    "python-finalized": (
        "late_python_call",
        "libdevice.so",
        ["PyGILState_Ensure", "Py_IsInitialized"],
        ("device.cpp", "if (is_used)", "if (is_used && Py_IsInitialized())"),
    ),
    "thread-at-exit": (
        "busy_daemon",
        "libqueue.so",
        ["daemon thread prefetcher", "queue.poll_once()"],
        ("train.py", "time.sleep(0.1)", "time.sleep(0.1), stop.set(), thread.join()"),
    ),
    "fatal-python": (
        "missing_gil",
        "libcallbacks.so",
        ["Fatal Python error", "PyDLL"],
        ("train.py", "ctypes.CDLL", "ctypes.PyDLL"),
    ),
}


def summary(run):
    return " ".join(run.stderr.partition("libtrace: ")[2].split())


def crash(run):
    [finding] = loud(run)
    assert finding.rule == "crash"
    return finding


@pytest.mark.parametrize("diagnosis", DIAGNOSES)
def test_sample_gets_its_diagnosis_and_its_fix_works(lab, diagnosis):
    name, library, words, mend = DIAGNOSES[diagnosis]
    if diagnosis == "thread-at-exit" and sys.version_info >= (3, 13, 8):
        pytest.skip("this Python parks a daemon thread at its end")
    sample = Sample(lab, name)
    run = sample.trace()
    finding = crash(run)
    assert (finding.diagnosis, finding.library if library else None, sample.stored_rule) == (
        diagnosis,
        library,
        "crash",
    )
    assert [each for each in words if each not in summary(run)] == []
    sample.edit(*mend)
    run = sample.trace()
    assert (run.status, loud(run)) == (0, [])


def test_command_for_a_damaged_heap_finds_the_write(lab):
    if not shutil.which("valgrind"):
        pytest.skip("install valgrind")
    sample = Sample(lab, "damaged_heap")
    experiment = crash(sample.trace()).experiment
    # The compiler is slow under valgrind, and the libraries are there by now.
    (sample.folder.parent / "building.py").write_text('def build(source, *flags): return f"build/lib{source[:-2]}.so"')
    done = lab.run("sh", "-c", experiment.command, cwd=experiment.cwd, env=sample.environment)
    assert "decode (decoder.c:6)" in done.stderr.partition("Invalid write")[2]


FULL_SHARED_MEMORY = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=$0 tmpfs /dev/shm && exec "$@"']


def with_shared_memory(lab, size, script):
    if not shutil.which("unshare") or lab.run(*FULL_SHARED_MEMORY, "1m", "true").returncode:
        pytest.skip("it needs unshare, and the right to make namespaces")
    return lab.traced(*FULL_SHARED_MEMORY, size, sys.executable, script)


def test_full_shared_memory_is_named_with_its_size(lab):
    script = lab.script("""
        import mmap, tempfile
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            file.truncate(4 << 20)
            mmap.mmap(file.fileno(), 0).write(bytes(4 << 20))
    """)
    finding = crash(with_shared_memory(lab, "1m", script))
    assert (finding.diagnosis, details(finding)["free"], "--shm-size" in finding.fix) == (
        "mapped-file",
        "0 bytes of 1 MiB",
        True,
    )
    assert with_shared_memory(lab, "8m", script).status == 0


def test_data_loader_with_a_small_shared_memory(lab):
    need("torch")
    script = lab.script("import torch; list(torch.utils.data.DataLoader([torch.ones(10**6)], num_workers=1))")
    run = with_shared_memory(lab, "1m", script)
    assert (run.status, "--shm-size" in summary(run), "of 1 MiB" in summary(run)) == (1, True, True)


@pytest.mark.parametrize(("code", "words"), [("ud2", "ud2, a deliberate trap"), (".byte 6", "no instruction")])
def test_trap_is_no_missing_feature(lab, code, words):
    lab.library("trap", f'void stop(void) {{ __asm__("{code}"); }}')
    finding = crash(lab.python('load("./libtrap.so").stop()'))
    assert (finding.diagnosis, words in details(finding)["fault"]) == (None, True)


@pytest.mark.parametrize(
    "damage",
    [
        "free(block); free(block);",
        "free(block + 16);",
        "free(block); block[8] = 1; *(long *)block = 8; block = malloc(5000);",
    ],
)
def test_kinds_of_damage_to_the_heap(lab, damage):
    source = (
        f"#include <stdlib.h>\nvoid hurt(void) {{ char *volatile block = calloc(1, 5000); malloc(5000); {damage} }}"
    )
    lab.library("heap", source, "-O0")
    finding = crash(lab.python('load("./libheap.so").hurt()'))
    assert (finding.diagnosis, finding.library) == ("heap-corruption", "libheap.so")


THROWER = """
    #include <cstdlib>
    #include <new>
    #include <stdexcept>
    #include <vector>
    struct Busy : std::exception { const char *what() const noexcept override { return "the device is busy"; } };
    extern "C" void work() { %s; }
"""
EXCEPTIONS = {
    "throw Busy()": "Busy: the device is busy",
    "throw std::bad_alloc()": "std::bad_alloc: std::bad_alloc",
    "throw 7": "int",
    'throw "no license"': "char const*: no license",
    "std::vector<int>().at(3)": "std::out_of_range: vector::_M_range_check",
    'std::rethrow_exception(std::make_exception_ptr(std::runtime_error("late")))': "std::runtime_error: late",
    '[]() noexcept { throw std::logic_error("promise"); }()': "std::logic_error: promise",
}


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++", "-Wl,--exclude-libs,ALL", "-s"]], ids=["shared", "hidden"])
@pytest.mark.parametrize("statement", EXCEPTIONS)
def test_type_and_text_of_an_exception(lab, statement, flags):
    lab.library("work", THROWER % statement, "-O2", *flags, cxx=True)
    finding = crash(lab.python('load("./libwork.so").work()'))
    assert (finding.diagnosis, finding.library) == ("uncaught-exception", "libwork.so")
    assert details(finding)["exception"].partition(": __n")[0] == EXCEPTIONS[statement]


def test_known_message_in_an_exception_gives_its_advice(lab):
    words = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, Timeout(ms)=600)"
    lab.library("work", THROWER % f'throw std::runtime_error("{words}");', cxx=True)
    finding = crash(lab.python('load("./libwork.so").work()'))
    assert ("ALLREDUCE did not finish" in details(finding)["known as"], "same collective calls" in finding.fix) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    "statement", ["try { throw 1; } catch (...) { abort(); }", "try { throw 1; } catch (...) {} std::terminate()"]
)
def test_abort_beside_a_caught_exception_has_no_diagnosis(lab, statement):
    lab.library("work", THROWER % statement, cxx=True)
    assert crash(lab.python('load("./libwork.so").work()')).diagnosis is None


def test_rust_panic(lab):
    if not shutil.which("rustc"):
        pytest.skip("install rustc")
    (lab.folder / "parse.rs").write_text('#[no_mangle] pub extern "C" fn parse(n: i32) { assert!(n > 0); }')
    assert lab.run("rustc", "--crate-type=cdylib", "-Cpanic=abort", "parse.rs").returncode == 0
    finding = crash(lab.python('load("./libparse.so").parse(0)'))
    assert (finding.diagnosis, finding.library, finding.symbol) == ("uncaught-exception", "libparse.so", "parse")


REGISTRY = """
    #include <map>
    #include <memory>
    struct Registry { std::unique_ptr<int> count{new int}; ~Registry(); };
    Registry::~Registry() { count.reset(); asm volatile("" ::: "memory"); }
    static Registry &registry() { static Registry one; return one; }
    extern "C" void enter(int step) { *registry().count += step; }
"""
PLUGIN = """
    extern "C" void enter(int step);
    static struct Entry { ~Entry() { enter(-1); asm volatile(""); } } entry;
    extern "C" void start() { enter(1); }
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_destroyed_static_is_named_at_any_optimization(lab, level):
    lab.library(
        "plugin", PLUGIN, lab.library("registry", REGISTRY, level, "-fno-lifetime-dse", cxx=True), level, cxx=True
    )
    finding = crash(lab.python('load("./libplugin.so").start()'))
    assert (finding.diagnosis, "registry()::one, earlier" in details(finding)["destroyed"]) == (
        "destruction-order",
        True,
    )


def test_dlclose_under_an_exit_handler_is_named(lab):
    lab.library("plugin", PLUGIN.replace("enter(1);", ""), lab.library("registry", REGISTRY, "-O0", cxx=True), cxx=True)
    host = """
        #include <dlfcn.h>
        extern "C" void enter(int step);
        struct Plugins { void *handle; ~Plugins(); };
        Plugins::~Plugins() { dlclose(handle); }
        extern "C" void start() { static Plugins plugins{dlopen("./libplugin.so", RTLD_NOW)}; enter(1); }
    """
    lab.library("host", host, lab.folder / "libregistry.so", "-O2", "-ldl", cxx=True)
    finding = crash(lab.python('load("./libhost.so").start()'))
    assert finding.diagnosis == "destruction-order"
    assert "dlclose, which Plugins::~Plugins() in libhost.so called at exit" in details(finding)["under"]


def test_plain_fault_in_a_destructor_is_no_wrong_order(lab):
    source = """
        int *volatile nowhere;
        static struct Late { ~Late() { *nowhere = 1; } } late;
        static struct Early { volatile int used; ~Early() { used = 0; } } early;
    """
    lab.library("statics", source, cxx=True)
    assert crash(lab.python('load("./libstatics.so")')).diagnosis is None


def test_thread_local_destructor_is_in_the_order_of_shutdown(lab):
    source = """
        struct Cache { int n; ~Cache(); };
        Cache::~Cache() {}
        thread_local Cache cache;
        extern "C" void use() { cache.n++; }
    """
    lab.library("cache", source, cxx=True)
    steps = [step for step in lab.python('load("./libcache.so").use()').root.shutdown if step.phase == "exit-handlers"]
    assert (steps[0].kind, steps[0].symbol) == ("thread_local", "Cache::~Cache()")


def test_librarys_own_thread_at_exit_is_named(lab):
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        static int *volatile counter;
        static void *work(void *unused) {
            pthread_setname_np(pthread_self(), "uploader");
            for (;;) ++*counter, usleep(1000);
        }
        static void tidy(void) { counter = 0; sleep(20); }
        void start(void) { pthread_t thread; counter = malloc(4); atexit(tidy); pthread_create(&thread, 0, work, 0); }
    """
    lab.library("upload", source)
    finding = crash(lab.python('load("./libupload.so").start(); time.sleep(0.2)'))
    assert (finding.diagnosis, finding.thread_name, finding.library) == ("thread-at-exit", "uploader", "libupload.so")
    assert "a library's own thread" in details(finding)["thread"]


def test_daemon_thread_in_pytorch(lab):
    need("torch")
    if sys.version_info >= (3, 13, 8):
        pytest.skip("this Python parks a daemon thread at its end")
    source = """
        import torch
        def work(x=torch.ones(200, 200)):
            while True: torch.matmul(x, x)  # work
        threading.Thread(target=work, daemon=True, name="warm-up").start()
        time.sleep(0.5)
    """
    run = lab.python(source)
    finding = crash(run)
    assert (finding.diagnosis, finding.thread_name, finding.package) == ("thread-at-exit", "warm-up", "torch")
    assert lab.site("work").endswith(finding.history[-1].where)


CALLERS = {
    "strlen((char *)8)": "libc.so.6",
    "PyLong_AsLong(8L)": "python",
    "_ZNSs4swapERSs(8L, 16L)": "libstdc++.so.6",
    'dlsym((void *)8, "x")': "ld-linux",
}


@pytest.mark.parametrize("call", CALLERS)
def test_fault_in_a_runtime_is_put_down_to_its_caller(lab, call):
    library = lab.library("labels", f"\nint width(void) {{ return 1 + {call}; }}", "-g", "-l:libstdc++.so.6", "-ldl")
    folder = install(lab, "labels", "1.2", library)
    finding = crash(lab.python(f'ctypes.PyDLL("{folder}/liblabels.so").width()'))
    assert (finding.library, finding.symbol, finding.package_version) == ("liblabels.so", "width", "1.2")
    assert (CALLERS[call] in finding.message, "liblabels.so (labels 1.2)" in finding.fix) == (True, True)
    assert next(frame.line for frame in finding.native_stack if frame.symbol == "width") == 2


def test_call_of_python_without_the_gil(lab):
    lab.library("lists", "void *PyErr_Occurred(void); int ask(void) { return PyErr_Occurred() != 0; }")
    assert "without the GIL" in crash(lab.python('load("./liblists.so").ask()')).fix
    assert lab.python('ctypes.PyDLL("./liblists.so").ask()').status == 0


@pytest.mark.parametrize(
    "compiler", [["cc", "-gdwarf-4"], ["cc", "-gdwarf-5", "-gz"], ["clang", "-g"], ["cc", "-g", "split"]], ids=" ".join
)
def test_native_frame_has_its_file_and_line(lab, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"install {compiler[0]}")
    (lab.folder / "read.c").write_text("int first(int *cells) {\n  return *cells;\n}\n")
    lab.run(*(word for word in compiler if word != "split"), "-shared", "-fPIC", "-o", "libread.so", "read.c")
    if "split" in compiler:
        lab.run("objcopy", "--only-keep-debug", "libread.so", "read.debug")
        lab.run("objcopy", "--strip-debug", "--add-gnu-debuglink=read.debug", "libread.so")
    frame = crash(lab.python('load("./libread.so").first(None)')).native_stack[0]
    assert (os.path.basename(frame.file), frame.line) == ("read.c", 2)


def test_fault_behind_a_jvms_handler(lab):
    need("jpype")
    if not shutil.which("java"):
        pytest.skip("install a Java runtime")
    lab.library("read", "int first(int *cells) { return *cells; }")
    run = lab.python('import jpype; jpype.startJVM(); load("./libread.so").first(None)')
    finding = crash(run)
    assert (run.status, finding.signal, finding.library, finding.symbol) == (
        -signal.SIGABRT,
        "SIGSEGV",
        "libread.so",
        "first",
    )


def test_users_line_shows_under_a_deep_package(lab):
    (lab.folder / "site-packages").mkdir()
    lab.script("def deep(depth): return deep(depth - 1) if depth else ctypes.string_at(0)", "site-packages/package.py")
    run = lab.python('sys.path.append("site-packages"); import package\npackage.deep(100)')
    assert "under main.py:3 package.deep(100)" in summary(run)


@pytest.mark.parametrize(("status", "words"), [(2, "libconfig.so called exit(2)"), (0, "another one called exit")])
def test_crash_under_another_threads_exit_is_no_daemons(lab, status, words):
    source = f"""
        #include <pthread.h>
        #include <stdlib.h>
        static int *volatile counter;
        static void tidy(void) {{ counter = 0; sleep(20); }}
        static void *give_up(void *unused) {{ exit({status}); }}
        void run(void) {{
            pthread_t thread;
            counter = malloc(4), atexit(tidy), pthread_create(&thread, 0, give_up, 0);
            for (;;) ++*(volatile int *)counter;
        }}
    """
    lab.library("config", source)
    finding = crash(lab.python('load("./libconfig.so").run()'))
    assert (words in finding.message, "daemon" in finding.message + finding.fix) == (True, False)


def test_last_reference_to_none_blames_no_library(lab):
    if sys.version_info >= (3, 12):
        pytest.skip("None is immortal")
    lab.library("drop", "extern char _Py_NoneStruct[]; void drop(void) { for (;;) Py_DecRef(_Py_NoneStruct); }")
    finding = crash(lab.python('ctypes.PyDLL("./libdrop.so").drop()'))
    assert (finding.diagnosis, finding.message) == ("fatal-python", "Python stopped with a fatal error")


def test_abort_in_a_stripped_catch_block_has_no_diagnosis(lab):
    source = """
        #include <cstdlib>
        [[gnu::noinline]] static void inner() { try { throw 1; } catch (...) { abort(); } }
        extern "C" void work() { inner(); }
    """
    lab.library("work", source, "-s", cxx=True)
    assert crash(lab.python('load("./libwork.so").work()')).diagnosis is None


def test_thread_that_was_never_joined(lab):
    lab.library("work", '#include <thread>\nextern "C" void work() { std::thread lost([] {}); }', cxx=True)
    assert "destroyed before its join" in crash(lab.python('load("./libwork.so").work()')).fix


def test_pointer_that_ctypes_cut_short_is_no_damaged_heap(lab):
    finding = crash(lab.python("libc = load(None); libc.free(libc.malloc(1 << 20))"))
    assert (finding.diagnosis, "restype" in finding.fix) == (None, True)
