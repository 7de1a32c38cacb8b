"""`explain` on pastes that lack a part, and what it must not claim of them."""

import pytest
from support.pasting import printed

from libtrace.explanation import explain_log

HEADING = "Traceback (most recent call last):\n"
SITE = "/env/site-packages"


def frame(path, function, source):
    return f'  File "{path}", line 3, in {function}\n    {source}\n'


def glog(*frames):
    return "".join(f"    @ 0x7f00000010{at:02} {each}\n" for at, each in enumerate(frames))


IN_CTYPES = frame(f"{SITE}/mesher/c.py", "<module>", "lib = CDLL(path)") + frame(
    "/usr/lib/python3.11/ctypes/__init__.py", "__init__", "if '/' in name:"
)
WAITING_THREAD = (
    f'Thread 0x00007f01 (most recent call first):\n  File "{SITE}/poller/pool.py", line 6 in wait\nThread 0x00007f'
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            HEADING
            + frame("/src/mesher/__init__.py", "<module>", "from mesher import cells")
            + "ImportError: cannot import name 'cells'",
            "error[load-failure]: mesher could not import cells, a part of itself",
        ),
        (HEADING + frame(f"{SITE}/mesher/c.py", "<module>", "_LIB = _load_lib()"), "mesher failed as it loaded"),
        (HEADING + IN_CTYPES + "TypeError: argument of type 'NoneType' is not iterable", "mesher found no path"),
        (
            HEADING + frame("/a/pool.py", "run", 'raise RuntimeError(\n"A worker has died."'),
            "another process of the job has died",
        ),
        (
            f"ImportError  Traceback (most recent call last)\nFile {SITE}/mesher/io.py:3, in <module>\n--> 3 import a",
            "note[load-failure]: an import failed in mesher, and the text ends before the reason",
        ),
        (
            HEADING + frame(f"{SITE}/mesher/io.py", "cut", "return _C.cut(grid)") + "RuntimeError: too many cells",
            "note[crash]: the compiled part of mesher raised an exception",
        ),
        ("^C" + HEADING + frame(f"{SITE}/mesher/io.py", "cut", "go()"), "note[hang]: Python was interrupted"),
        ('  File "a.py", line 3 in cut\n' * 3, "without the heading"),
        ("Not compiled with GPU support (cut at src/cut.h:7)", "error[load-failure]"),
        ("a\nb\nCould not start 'cut': No module named 'mesher._mesher'\nc", "note[load-failure]"),
        ("Went away (core dumped)", "error[crash]"),
        ("RuntimeError: vk::Device::cut: ErrorDeviceLost\nSegmentation fault", "failed with ErrorDeviceLost"),
        ("Ran 4 tests in 0.1s\n\nOK\nSegmentation fault", "as Python ended"),
        (
            "tests/test_a.py::test_cut python(7) malloc: *** error for object 0x10: freed twice",
            "during tests/test_a.py",
        ),
        ("ValueError: no cell\nAborted (core dumped)", "raised in a callback"),
        ("mesher: no such cell\napplication called MPI_Abort(MPI_COMM_WORLD, 1) - process 0", "mesher: no such cell"),
        (f"ImportError: {SITE}/mesher/_C.so: undefined symbol: _ZN6mesher3cutEv", "belongs to mesher itself"),
        (
            "Segmentation fault\n" + "".join(f"[trace] w:/x/libcut.so(f{at}+0x10) [0x7f0{at}]\n" for at in range(3)),
            "libcut.so",
        ),
        (
            "PC: @ 0x7f0000001002 cut\n*** SIGSEGV (@0x10) received by PID 7; stack trace: ***\n"
            + glog("(/x/_mesher.so+0x10)", "(/lib/libc.so.6+0x20)", "cut", "run"),
            "SIGSEGV in cut",
        ),
        ("QObject::connect :\nPyObject_Call :\nPyEval_EvalCode :", "in QObject::connect"),
        ('"exception" : {"type":"EXC_BAD_ACCESS","signal":"SIGSEGV","subtype":"KERN_INVALID_ADDRESS at 0x8"}', "null"),
        (" ".join("ImportError: libcells.so.2: cannot open shared object file"), "needs libcells.so.2"),
        ("ImportError: /x/_cut.so: unexpected PLT reloc type 0x03", "_cut.so could not be loaded"),
        ("RuntimeError: MeshAttention only supports Ampere GPUs or newer.", "error[gpu-arch-mismatch]"),
        ("AssertionError: CUDA unavailable", "found no GPU that it can use"),
        ("RuntimeError: basic_string::_M_create", "an exception of the standard library's"),
        ("GLFWError: GLX: Failed to query the version", "could not set up OpenGL"),
        ("Bad system call (core dumped)", "seccomp"),
    ],
)
def test_it_says_what_the_rest_shows(text, words):
    assert words in printed(text)


@pytest.mark.parametrize(
    ("text", "claim"),
    [
        ("OSError: exception: access violation writing 0x00007FF812345678", "nothing is mapped"),
        ("OSError: [WinError -1073741795] Windows Error 0xc000001d", "argtypes"),
        (f"Fatal Python error: Segmentation fault\n\n{WAITING_THREAD}", "poller"),
        (
            HEADING
            + frame(f"{SITE}/launcher/spawn.py", "join", "raise Exited(")
            + "ProcessExitedException: process 0 terminated with exit code 3221225477",
            "launcher",
        ),
        ("Exception Codes: 0x1, 0x0\nTermination Reason: Namespace SIGNAL, Code 11 Segmentation fault: 11", "before"),
        (
            "Thread 0 Crashed:\n0 libcut.dylib 0x000000010000 Store::get() + 3393457\n"
            "1 libcut.dylib 0x000000010010 Store::get() + 1941045",
            "Store::get",
        ),
        (
            "Thread 0 Crashed:\n0 ServiceKit 0x000000010000 connect + 8\n1 OtherServices 0x000000010010 start + 8",
            "maintainers",
        ),
        ("app[7]: segfault at 7f8e75d3f1f0 ip 00007f8e75d3f1f0 sp 00007ffe956b1748 error 15", "unloaded"),
        (
            "*** SIGILL (@0x7f0000001001) received by PID 7; stack trace: ***\n" + glog("(unknown)", "cut", "run"),
            "unloaded",
        ),
    ],
)
def test_it_claims_no_more_than_the_paste_shows(text, claim):
    output = printed(text)
    assert ("error[crash]" in output, claim in output) == (True, False), output


@pytest.mark.parametrize(
    "text",
    [
        HEADING + frame(f"{SITE}/mesher/io.py", "read", "go()") + "KeyError: 'cells'",
        HEADING
        + frame(f"{SITE}/mesher/__init__.py", "<module>", "from other import cells")
        + "ImportError: cannot import name 'cells'",
        "My worker process died, and I do not know why",
        "Installed a handler for SIGSEGV",
        "running segfault-demo.py: exit 0",
        "RuntimeError: Expected all tensors to be on the same device, but found cuda:0 and cpu",
    ],
)
def test_ordinary_text_of_a_like_form_gives_nothing(text):
    assert explain_log("log", text.encode()).findings == []
