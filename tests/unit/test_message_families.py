"""`explain`, on failures that no row of the table knows word for word, and on ordinary lines of the same form."""

import pytest
from support.pasting import WAYS, explained, printed

from libtrace.explanation import explain_log

IN_MESHER = 'Traceback (most recent call last):\n  File "/env/site-packages/mesher/io.py", line 3, in read\n    go()\n'


def frames(*places):
    return "".join(f"#{at}  0x00007f00000010{at:02} in {place}\n" for at, place in enumerate(places))


@pytest.mark.parametrize(
    ("text", "heading", "words"),
    [
        (IN_MESHER + "ModuleNotFoundError: No module named 'mesher._mesher'", "error[load-failure]", "Install mesher"),
        ("ImportError: cannot import name '_C' from 'ranker'", "error[load-failure]", "_C, which by its name"),
        ("AttributeError: module 'ranker._C' has no attribute 'top'", "error[load-failure]", "lacks a name"),
        (IN_MESHER + "RuntimeError: Not compiled with GPU support", "error[load-failure]", "mesher was built without"),
        (IN_MESHER + "ImportError: the C extension is not built", "error[load-failure]", "its compiled part"),
        (IN_MESHER + "MeshError: the native library is missing", "error[load-failure]", "mesher could not find"),
        ("Error loading plugin DLL: C:\\a\\grid.dll (error code 193)", "error[load-failure]", "another processor"),
        ("RuntimeError: Timed out after 61 seconds waiting for clients.", "error[hang]", "MASTER_ADDR"),
        ("OSError: [Errno 24] Too many open files", "error[crash]", "ulimit -n"),
        ('XIO: fatal IO error 4 (Interrupted system call) on X server ":9"', "error[native-exit]", "X server broke"),
        (IN_MESHER + "SystemError: <method 'cut'> returned NULL without setting an error", "error[crash]", "mesher"),
        ('RuntimeError: n INTERNAL ASSERT FAILED at "aten/src/a.cpp":7', "error[crash]", "torch failed inside"),
        ("[Mesher] [Fatal] no cells at /src/lightgbm/grid.cpp, line 4", "error[crash]", "lightgbm reported a fatal"),
        ("ERROR pool.py:7 Worker 3 died, stopping", "error[crash]", "another process of the job"),
        (IN_MESHER + "mesher.error: src/grid.cpp:9: error: (-2) empty", "note[crash]", "native code under mesher"),
        ("F xgboost/src/tree.cc:5] Check failed: n > 0\nAborted", "error[crash]", "xgboost aborted the process"),
        ("(app:7): Pango-ERROR **: 10:00:00.000: no font\nTrace/breakpoint trap", "error[crash]", "Pango ended"),
        ("`import mesher`\n`Segmentation fault (core dumped)`", "error[crash]", "as mesher was imported"),
        ("ModuleNotFoundError: No module named 'gridlib2._gridlib'", "error[load-failure]", "Install gridlib2"),
        ("ModuleNotFoundError: No module named 'grid.io._cells'", "error[load-failure]", "If it is a compiled"),
        ("cannot import name 'a' from 'grid._rust' (unknown location) Error", "error[load-failure]", "did not find"),
        ("AssertionError: libcuda.so was not found", "error[load-failure]", "--gpus all"),
        ("RuntimeError: Backend 'tpu' failed to initialize: busy", "error[load-failure]", "back end for tpu"),
        ("RuntimeError: submit: VK_ERROR_DEVICE_LOST", "error[crash]", "failed with VK_ERROR_DEVICE_LOST"),
        (IN_MESHER + "XlaRuntimeError: INTERNAL: no stream", "error[crash]", "mesher failed inside"),
        ("[n1:7] PMIX ERROR: UNREACHABLE in file a.c at line 2", "error[native-exit]", "mpirun hostname"),
        ("grid: could not map the cells\nSegmentation fault", "error[crash]", "just before grid: could not map"),
        (IN_MESHER + "KeyboardInterrupt", "note[hang]", "a call that mesher made"),
        ("ImportError: /x/_a.so: undefined symbol: _ZN3c104Cell3cutESt6vec", "error[load-failure]", "of PyTorch"),
        (
            '* 1 Thread 0x7f01 (LWP 7) "" poll () at a.c:1\n2 Thread 0x7f02 (LWP 8) "" poll () at a.c:1\n'
            '3 Thread 0x7f03 (LWP 9) "" poll () at a.c:1',
            "note[hang]",
            "thread apply all bt",
        ),
        ("tests/test_grid.py ..Aborted (core dumped)", "error[crash]", "aborted the process"),
        ("line 2: 77 Segmentation fault  python -c 'import mesher'", "error[crash]", "as mesher was imported"),
        ("[7] [CRITICAL] WORKER TIMEOUT (pid:9)", "error[hang]", "did not answer in time"),
        ("RuntimeError: grid has API v2.1 but cells requires API v3.0", "error[load-failure]", "another version"),
        ("raise OSError('grid library not found')\nOSError: grid library not found", "error[load", "library grid,"),
        (
            '<Data Name="ModuleName">grid.dll</Data>\n<Data Name="ExceptionCode">c0000005</Data>',
            "error[",
            "in grid.dll",
        ),
        ("[TRT] Engine deserialization failed.\nSegmentation fault", "error[load-failure]", "build the engine again"),
        (
            "QObject::~QObject: Timers cannot be stopped from another thread\nSegmentation fault",
            "error[crash]",
            "by signals",
        ),
        (
            "10:00 - io - DEBUG - Failed to load it\n"
            + IN_MESHER
            + "OSError: libavutil.so.57: cannot open shared object",
            "note[load-failure]",
            "libavutil.so.57 was not found",
        ),
        (
            frames("setup () from /env/site-packages/mesher/_grid.so", "call_init () from /lib64/ld-linux-x86-64.so.2"),
            "error[crash]",
            "Import mesher alone",
        ),
        (frames("do_lookup_x () at dl-lookup.c:1", "_dl_relocate_object () at dl-reloc.c:2"), "error[", "LD_DEBUG"),
        (IN_MESHER + "RuntimeError: a.cc(6) not in a CPU ONLY build", "error[load-failure]", "mesher for the CPU"),
        (IN_MESHER + "ImportError: no default for 'size: grid::Size'", "error[load-failure]", "its C++ types"),
        ("Bad file descriptor (C:\\libzmq\\src\\poll.cpp:7)", "error[crash]", "pyzmq met an error"),
        (">>> import mesher\nfree(): invalid pointer\nAborted", "error[crash]", "as mesher was imported"),
        ("THCudaCheck FAIL file=a.c line=7 error=2 : out of memory", "error[cuda-error]", "out of memory"),
        (
            "Exception Code: 0xC0000005\n"
            "0x00007FF001, C:\\a\\grid.dll(0x00007FF000) + 0x1 byte(s), cut() + 0x1 byte(s)\n"
            "0x00007FE002, C:\\a\\mesh.dll(0x00007FE000) + 0x2 byte(s)",
            "error[crash]",
            "STATUS_ACCESS_VIOLATION in grid.dll",
        ),
        ("ImportError: DLL load failed with error code -1073741795", "error[load-failure]", "older processors"),
        ("_grid.so: __cut: symbol not found", "error[load-failure]", "musl"),
        ("grid.GridLibraryNotFound: Cannot find it on the path", "error[load-failure]", "native library"),
        ("PlugIn Identifier: libgrid.dylib\nException Type: EXC_BAD_ACCESS (SIGSEGV)", "error[", "in libgrid.dylib"),
        ("zsh: bus error  python a.py", "error[crash]", "On macOS"),
        ("it ends with status 0xc0000409", "error[crash]", "a call of abort"),
        ("driver.CudaAPIError: [2] Call to cuMemAlloc results in UNKNOWN_CUDA_ERROR", "error[cuda-error]", "memory"),
        (
            frames("?? () from /lib/libcuda.so.1", "?? () from /lib/libcuda.so.1", "cudaStreamSynchronize ()"),
            "warning[hang]",
            "waits for the GPU",
        ),
        (
            "It is stuck here:\n" + frames(*(f"{name} () from /x/libgrid.so" for name in ("spin", "take", "run"))),
            "warning[hang]",
            "spin in libgrid.so",
        ),
        (
            "ImportError: dlopen(/x/_grid.so, 2): Symbol not found: _cut\nReferenced from: /opt/libmesh.dylib\n"
            "Expected in: /opt/libcells.dylib",
            "error[load-failure]",
            "libmesh.dylib, which it uses, needs cut",
        ),
    ],
)
def test_failure_is_known_by_its_form(text, heading, words):
    output = printed(text)
    assert (heading in output, words in output) == (True, True), output
    assert explained(text)


@pytest.mark.parametrize(
    "text",
    [
        IN_MESHER + f"MeshError: {'the cells of the grid are many, ' * 3}and the native library for them is missing",
        IN_MESHER + "KeyboardInterrupt",
        "Thread 2 (LWP 7):\n#0  futex_wait (word=0x1) at futex.c:1\n"
        + "#1  0x00007f0001 in take () from /x/libgrid.so\n#2  0x00007f0002 in run () from /x/libgrid.so",
    ],
)
def test_family_reads_the_same_however_it_comes(text):
    ways = {**WAYS, "joined": lambda text: " ".join(text.split()).encode()}
    assert {explained(way(text))[0].message for way in ways.values()} == {explained(text)[0].message}


def test_family_gives_way_to_any_other_failure():
    finding, _ = explained("ERROR Worker 3 died\nImportError: libgrid.so.2: cannot open shared object file")
    assert finding.rule == "load-failure"


def test_c_library_is_not_blamed_for_a_failed_check():
    stack = "*** SIGABRT received at time=1 ***\nPC: @ 0x7f01 (unknown) pthread_kill\n@ 0x7f02 (unknown) (unknown)"
    finding, _ = explained(f"E0101 10:00:00.1 7 queue.cc:2] assertion failed: n == 0\n{stack}")
    assert finding.message == "native code aborted the process over a failed check"


@pytest.mark.parametrize(
    "text",
    [
        "ModuleNotFoundError: No module named 'requests'",
        "ModuleNotFoundError: No module named 'pip._internal'",
        "ModuleNotFoundError: No module named '_distutils_hack'",
        "ImportError: cannot import name 'soft_unicode' from 'markupsafe' (/x/markupsafe/__init__.py)",
        "FileNotFoundError: [Errno 2] No such file or directory: '/usr/lib/data.csv'",
        "grid.c:4:10: fatal error: mesh.h: No such file or directory",
        "grid.cpp:9:3: error: static assertion failed: too large",
        "UserWarning: torch was not compiled with flash attention. (Triggered internally at sdp.cpp:5.)",
        "INFO worker 3 exited unexpectedly early, as there was no work",
        "We get an Error: if the shared library is not found, so check the path.",
        "FATAL: password authentication failed for user x",
        "-- Could NOT find CUDA (missing: libcudart.so)\n-- Performing Test HAVE_FATAL - Failed",
    ],
)
def test_ordinary_line_of_a_like_form_gives_nothing(text):
    assert explain_log("log", text.encode()).findings == []
