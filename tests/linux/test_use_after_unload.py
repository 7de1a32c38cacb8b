import json
import signal
import sysconfig
from pathlib import Path

import pytest
from support.lab import KERNEL

import libtrace

STALE_CALL = """
    registry = load("./libregistry.so")
    kernel = load("./libkernel.so")  # load
    registry.keep(kernel.scale)
    {before}
    close(kernel._handle)  # unload
    {after}
    registry.fire(1)  # use
"""


def stale_call(lab, before="", after="", **options):
    return lab.python(STALE_CALL.format(before=before, after=after), **options)


def assert_blames(finding, library, symbol, access):
    assert (finding.rule, finding.severity) == ("use-after-unload", "error")
    assert (finding.library, finding.symbol, finding.access) == (library, symbol, access)


def test_call_names_symbol_caller_and_both_sites(lab, kernel, registry):
    run = stale_call(lab)
    assert run.status == -signal.SIGSEGV
    assert_blames(run.finding, "libkernel.so", "scale", "call")
    assert run.finding.path == str(kernel)
    assert f"{run.finding.offset:016x} T scale" in lab.run("nm", kernel).stdout
    assert (run.finding.caller.library, run.finding.caller.symbol) == ("libregistry.so", "fire")
    assert (run.finding.load_site, run.finding.unload_site) == (lab.site("load"), lab.site("unload"))
    assert run.finding.python_stack[0].source == "registry.fire(1)  # use"
    assert (run.finding.phase, run.finding.python_finalized) == (None, False)


def test_call_straight_from_python(lab, kernel):
    run = lab.python('kernel = load("./libkernel.so"); scale = kernel.scale; close(kernel._handle); scale(1)')
    assert_blames(run.finding, "libkernel.so", "scale", "call")
    assert run.finding.message.startswith("Python code called into libkernel.so")


def test_stripped_library_gets_an_offset_and_no_nearest_export(lab, registry):
    source = """
        int version(void) { return 7; }
        static int hidden(int x) { return 3 * x; }
        void hand_over(void (*keep)(int (*)(int))) { keep(hidden); }
    """
    lab.library("kernel", source, "-s", "-fno-toplevel-reorder")
    run = lab.python("""
        registry, kernel = load("./libregistry.so"), load("./libkernel.so")
        kernel.hand_over(registry.keep)
        close(kernel._handle)
        registry.fire(1)
    """)
    assert_blames(run.finding, "libkernel.so", None, "call")
    assert (run.finding.holder.library, run.finding.holder.symbol) == ("libregistry.so", "saved")
    assert f"libkernel.so+{run.finding.offset:#x}" in run.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"before": 'os.unlink("libkernel.so")'},
        {"before": 'os.replace("libother.so", "libkernel.so")'},
        {"after": 'open("libkernel.so", "wb", 0).write(open("libother.so", "rb").read())'},
    ],
    ids=["deleted", "replaced", "written-over"],
)
def test_symbols_outlive_the_file(lab, registry, change):
    lab.library("kernel", KERNEL, "-Wl,--build-id=none")
    lab.library("other", "int impostor(int x) { return x; }", "-Wl,--build-id=none")
    assert_blames(stale_call(lab, **change).finding, "libkernel.so", "scale", "call")


def test_library_that_never_had_a_file(lab, kernel, registry):
    run = lab.python("""
        registry, image = load("./libregistry.so"), os.memfd_create("jit")
        os.write(image, open("libkernel.so", "rb").read())
        kernel = load(f"/proc/{os.getpid()}/fd/{image}")
        os.close(image)
        registry.keep(kernel.scale)
        close(kernel._handle)
        registry.fire(1)
    """)
    assert (run.finding.rule, run.finding.symbol) == ("use-after-unload", "scale")


MAPPING = """
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    page_of = lambda symbol: ctypes.c_void_p(ctypes.cast(symbol, ctypes.c_void_p).value & ~4095)
    occupy = lambda page, protection: libc.mmap(page, 4096, protection, 0x100022, -1, 0)  # MAP_FIXED_NOREPLACE
"""


def test_library_loaded_again_elsewhere(lab, kernel, registry):
    before = f"{MAPPING}\n    page = page_of(kernel.scale)"
    run = stale_call(lab, before, 'occupy(page, 0); again = load("./libkernel.so")')
    assert_blames(run.finding, "libkernel.so", "scale", "call")
    assert run.finding.load_site == lab.site("load")
    assert "loaded again at main.py:" in run.stderr
    assert [library.unload_time is None for library in run.libraries("libkernel.so")] == [False, True]


@pytest.mark.parametrize("then", ["", "libc.munmap(page, 4096)"], ids=["guard-page", "freed-buffer"])
def test_other_memory_at_the_old_address_blames_no_unload(lab, kernel, then):
    run = lab.python(f"""{MAPPING}
    kernel = load("./libkernel.so")
    page = page_of(kernel.scale)
    close(kernel._handle)
    assert occupy(page, 0) == page.value
    {then}
    ctypes.string_at(page, 8)
    """)
    assert run.finding.rule == "crash"
    assert "libkernel" not in run.stderr


@pytest.mark.parametrize("use", ["host.use()", "told.set(); other.join()"])
def test_vtable_read(lab, use):
    interface = "struct Op { virtual int run(int x) = 0; };"
    plugin = 'struct Relu : Op { int run(int x) override; }; int Relu::run(int x) { return x; } extern "C" Op *make() { return new Relu; }'  # noqa: E501
    host = 'static Op *op; extern "C" void add(Op *(*make)()) { op = make(); } extern "C" int use() { return op->run(1) + 1; }'  # noqa: E501
    lab.library("plugin", interface + plugin, cxx=True)
    lab.library("host", interface + host, cxx=True)
    run = lab.python(f"""
        host, plugin = load("./libhost.so"), load("./libplugin.so")
        host.add(plugin.make)
        import threading
        told = threading.Event()
        other = threading.Thread(target=lambda: told.wait() and host.use(), daemon=True)
        other.start()
        close(plugin._handle)
        {use}
    """)
    assert_blames(run.finding, "libplugin.so", "vtable for Relu", "read")
    assert run.finding.caller.symbol == "use"
    # As if it came at once, which on another thread looks like a race with the unload.
    text, [fault] = lab.trace.read_text(), run.records("fault")
    for record in (*run.records("unloading"), *run.records("unmap")):
        text = text.replace(f'"t":{record["t"]},', f'"t":{fault["t"] - 1},')
    lab.trace.write_text(text)
    assert libtrace.analyze(lab.trace).findings[0].fix.startswith("Destroy every object")


def test_python_type_object_read(lab):
    include = Path(sysconfig.get_paths()["include"])
    if not (include / "Python.h").exists():
        pytest.skip("install Python's headers")
    source = """
        #include <Python.h>
        static PyTypeObject TensorType = {PyVarObject_HEAD_INIT(NULL, 0) "Tensor", sizeof(PyObject)};
        PyObject *make(void) { PyType_Ready(&TensorType); return PyObject_New(PyObject, &TensorType); }
    """
    lab.library("tensor", source, f"-I{include}")
    run = lab.python("""
        module = ctypes.PyDLL("./libtensor.so")
        module.make.restype = ctypes.py_object
        tensor = module.make()
        close(module._handle)
        repr(tensor)
    """)
    assert_blames(run.finding, "libtensor.so", "TensorType", "read")


def test_read_inside_libc_names_libcs_caller(lab):
    lab.library("names", 'const char label[] = "relu";')
    lab.library("log", "#include <string.h>\nlong measure(const char *text) { return strlen(text) + 1; }")
    run = lab.python("""
        log, names = load("./liblog.so"), load("./libnames.so")
        label = names.label
        close(names._handle)
        log.measure(label)
    """)
    assert_blames(run.finding, "libnames.so", "label", "read")
    assert run.finding.caller.symbol == "measure"


THREAD = """
    #include <pthread.h>
    #include <unistd.h>
    static volatile int started, wake;
    static void *work(void *unused) { char byte; for (;;) { started = 1; %s; } }
    void start(int descriptor) {
        pthread_t thread;
        wake = descriptor;
        pthread_create(&thread, 0, work, 0);
        while (!started) usleep(1000);
        usleep(200000);
    }
"""
UNLOAD_UNDER_THREAD = """
    worker, (reader, writer) = load("./libworker.so"), os.pipe()
    worker.start(reader)
    close(worker._handle)  # unload
    os.write(writer, b"x")
    time.sleep(60)
"""


@pytest.mark.parametrize(
    ("body", "access", "flags"),
    [("read(wake, &byte, 1)", "return", []), ("", "execute", []), ("", "execute", ["-nostartfiles"])],
    ids=["returns", "spins", "spins-in-library-without-finalizer"],
)
def test_thread_of_the_library(lab, body, access, flags):
    lab.library("worker", THREAD % body, *flags)
    run = lab.python(UNLOAD_UNDER_THREAD)
    assert (run.finding.rule, run.finding.symbol) == ("use-after-unload", "work")
    # Where the loop is the whole function, only the audit tells the fault from a call, and it may come too late.
    assert run.finding.access in ({access, "call"} if flags else {access})
    assert run.finding.thread != run.root.pid
    assert run.finding.unload_site == lab.site("unload")


def test_thread_that_faults_on_the_librarys_data_before_its_code(lab):
    """Which comes first is a race inside munmap, so a real trace is edited to show the rarer order."""
    lab.library("worker", THREAD % "")
    run = lab.python(UNLOAD_UNDER_THREAD)
    [fault] = run.records("fault")
    [library] = [record for record in run.records("map") if record["name"].endswith("libworker.so")]
    edited = {**fault, "access": "write", "address": library["end"] - 8}
    lines = [json.dumps(edited) if json.loads(line) == fault else line for line in lab.trace.read_text().splitlines()]
    lab.trace.write_text("\n".join(lines) + "\n")
    assert (run.finding.access, run.finding.symbol, run.finding.holder.kind) == ("execute", "work", "thread")


def test_dependency_unloaded_under_its_pool(lab):
    source = "int count(void) { int n = 0;\n#pragma omp parallel num_threads(2) reduction(+ : n)\n n++; return n; }"
    lab.library("parallel", source, "-fopenmp")
    run = lab.python("""
        if len(os.sched_getaffinity(0)) < 2: sys.exit(77)
        os.environ["GOMP_SPINCOUNT"] = "infinite"
        parallel = load("./libparallel.so")
        assert parallel.count() == 2
        close(parallel._handle)  # unload
        time.sleep(60)
    """)
    if run.status == 77:
        pytest.skip("libgomp spins only with two processors")
    assert (run.finding.library, run.finding.unload_site) == ("libgomp.so.1", lab.site("unload"))
    assert "along with libparallel.so" in run.stderr


def test_key_destructor(lab):
    source = """
        #include <pthread.h>
        static pthread_key_t key;
        static void drop(void *value) {}
        void use(void) { pthread_key_create(&key, drop); pthread_setspecific(key, &key); }
    """
    lab.library("scratch", source)
    run = lab.python("""
        scratch = load("./libscratch.so")
        threading.Thread(target=lambda: (scratch.use(), close(scratch._handle))).start()
        time.sleep(60)
    """)
    assert_blames(run.finding, "libscratch.so", "drop", "call")


def test_signal_handler(lab):
    lab.library("saver", "#include <signal.h>\nstatic void save(int s) {} void install() { signal(SIGUSR1, save); }")
    run = lab.python("""
        saver = load("./libsaver.so")
        saver.install()
        close(saver._handle)
        os.kill(os.getpid(), signal.SIGUSR1)
    """)
    assert_blames(run.finding, "libsaver.so", "save", "call")
    assert run.finding.message.startswith("a signal was delivered")


def test_faulthandler_does_not_hide_the_fault(lab, kernel, registry):
    run = stale_call(lab, before="import faulthandler; faulthandler.enable()")
    assert "Fatal Python error: Segmentation fault" in run.stderr
    assert run.status == -signal.SIGSEGV
    assert_blames(run.finding, "libkernel.so", "scale", "call")


@pytest.mark.parametrize(
    ("reaction", "flags", "status"),
    [
        ("_exit(9)", "0", 9),
        ("abort()", "0", -signal.SIGABRT),
        ("signal(number, SIG_DFL)", "0", -signal.SIGSEGV),
        ("signal(number, SIG_DFL); raise(number)", "0", -signal.SIGSEGV),
        ("", "SA_RESETHAND", -signal.SIGSEGV),
    ],
)
def test_programs_own_crash_handler_does_not_hide_the_fault(lab, kernel, registry, reaction, flags, status):
    source = f"""
        #include <signal.h>
        #include <stdlib.h>
        #include <unistd.h>
        static void react(int number) {{ {reaction}; }}
        static struct sigaction action = {{react, .sa_flags = {flags}}};
        void install(void) {{ sigaction(SIGSEGV, &action, 0); }}
    """
    lab.library("reporter", source)
    run = stale_call(lab, before='load("./libreporter.so").install()')
    assert run.status == status
    assert_blames(run.finding, "libkernel.so", "scale", "call")


def test_unloaded_by_the_parent_and_called_in_two_forks(lab, kernel, registry):
    run = stale_call(lab, after="if os.fork() and os.fork(): os.wait(); os.wait(); sys.exit(0)")
    assert run.status == 0
    assert_blames(run.finding, "libkernel.so", "scale", "call")
    assert run.finding.unload_site == lab.site("unload")
    assert sorted(run.finding.processes) == sorted(process.id for process in run.report.processes[1:])
    assert len(run.finding.processes) == 2


def test_unload_after_a_fork_does_not_reach_the_child(lab, kernel):
    run = lab.python("""
        kernel = load("./libkernel.so")
        if os.fork() == 0: os._exit(kernel.scale(1))
        close(kernel._handle)
        os.wait()
    """)
    [inherited] = run.libraries("libkernel.so", run.report.processes[1])
    assert (inherited.inherited, inherited.unload_time, run.report.processes[1].exit) == (True, None, 3)
