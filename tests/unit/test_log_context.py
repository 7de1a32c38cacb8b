"""`explain` uses the lines around a failure: the statement, the test, the packer and the warnings before it."""

import pytest
from support.pasting import printed

from libtrace.explanation import explain_log

NO_LIBRARY = "ImportError: libcells.so.2: cannot open shared object file: No such file or directory"
IN_MESHER = 'Traceback (most recent call last):\n  File "/env/site-packages/mesher/io.py", line 3, in read\n    go()\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"from mesher import _C\n{NO_LIBRARY}", "package mesher"),
        (
            f'>>> import mesher\n  File "/src/mesher/build.py", line 4, in load\n    go()\n{NO_LIBRARY}',
            "package mesher",
        ),
        ("import cv2\nImportError: DLL load failed: The specified procedure could not be found.", "opencv-python"),
        ("from mesher import _C\nImportError: libc10.so: cannot open shared object file", "Import torch first"),
        (f"{NO_LIBRARY}\n[71] Failed to execute script app", "--add-binary"),
        ("ImportError: DLL load failed: its side-by-side configuration is incorrect.", "Redistributable of the year"),
        (IN_MESHER + "RuntimeError: CUDA error: misaligned address", "called at /env/site-packages/mesher/io.py:3"),
        ("tests/test_grid.py ..F.Segmentation fault (core dumped)", "during tests/test_grid.py"),
        ("In [2]: grid.cut(3)\nSegmentation fault", "during grid.cut(3)"),
        ("grid: error 7 in solve\napplication called MPI_Abort(MPI_COMM_WORLD, 1) - process 2", "error 7 in solve"),
        ("Found Intel OpenMP ('libiomp') and LLVM OpenMP ('libomp') loaded\nSegmentation fault", "may show the cause"),
        (IN_MESHER + '  File "mesher/cut.pyx", line 1, in init mesher.cut\nKeyboardInterrupt', "it imported mesher"),
        (
            "a.py:1: RuntimeWarning: grid.cell.Cell size changed, may indicate binary incompatibility.",
            "version of grid",
        ),
        ("ValueError: grid.cell.Cell has the wrong size, try recompiling", "another version of grid"),
        ("MKL FATAL ERROR: Cannot load symbol mkl_cut", "could not load mkl_cut"),
        ("Debug Error!\nabort() has been called", "does not say whose"),
        ("WARNING:traitlets:kernel died: 3.25", "heartbeat"),
        ("OSError: dlopen(None, 6): image not found", "found no path"),
        ("FinalizeS3 was not called even though S3 was initialized.\nSegmentation fault", "finalize_s3"),
        ("Fatal error condition occurred in src/loop.c:7: aws_thread_launch(&t) == 0", "could not start a thread"),
        ("cut.c:7:3: runtime error: load of misaligned address 0x11 for type 'int'\nBus error", "not aligned"),
        ("The process died due a segmentation fault accessing address: 0x8", "null pointer"),
        (">>> from grid import cut\n>>> cut(3)\nSegmentation fault", "during cut(3)"),
        ('python3 -c "import grid; grid.cut()"\nSegmentation fault', "grid.cut()"),
        ("[2]+  Bus error  python job.py", "SIGBUS"),
        ('"Segmentation fault"', "SIGSEGV"),
        ("An error occurred: CUDA error: no kernel image is available for execution on the device", "no code for"),
        ("F0101 10:00:00.1 7 a.cpp:9] Check failed: e == cudaSuccess (2 vs. 0)  out of memory", "CUDA error 2"),
        ("src/cut.cu:9: CUDA error", "has no code for the error"),
        ("Program received signal SIGSEGV, Segmentation fault.\ncut (n=0) at src/cut.c:7", "SIGSEGV in cut"),
        ("0x7f01 in cut + 0x4 from /a/libgrid.so\n0x7f02 in go + 0x8 from /a/libgrid.so", "cut (libgrid.so)"),
        ("Exception Type: EXC_BAD_ACCESS (SIGABRT)\nException Codes: KERN_INVALID_ADDRESS at 0x8", "null pointer"),
        ("pool: worker process 71 was killed by signal 15", "note[killed]"),
        ("HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang\nAborted", "exception (GPU Hang)"),
        ("OMP: Error #100: Fatal system error detected.\nAborted", "the OpenMP runtime aborted"),
        ("ImportError: DLL load failed: No se encontró el proceso especificado.", "needs a function"),
        (IN_MESHER + "---> 2 import cells\n...\nOSError: libc10.so: cannot open shared", "a build of cells"),
        (
            "/env/site-packages/mesher/a.py:2: UserWarning: libcells.so: cannot open shared object file\n"
            + IN_MESHER
            + "ImportError: cannot import name 'cut'",
            "error[load-failure]: libcells.so was not found package mesher",
        ),
        (
            "Thread 4 (Thread 0x7f (LWP 9)):\n#0  0x00007f0000001000 in ?? () from /lib/libgomp.so.1\n"
            "#1  0x00007f0000001001 in ?? () from /lib/libgomp.so.1\n"
            "#2  0x00007f0000001002 in start_thread () from /lib/libc.so.6",
            "a pool's idle thread",
        ),
        ("grid.CompileError: nvcc compilation of /tmp/k.cu failed", "CUDA_HOME"),
        (
            "Received signal 11 (SIGSEGV)\n0x7ff01: say in a.pyd\n0x7ff02: KiUserExceptionDispatcher in ntdll.dll\n"
            "0x7ff03: cut in cells.dll\n0x7ff04: Unknown Function in python.exe",
            "SIGSEGV in cells.dll",
        ),
        ("import mesher fails with WindowsError: [Error 193] bad", "package mesher"),
        ("sh: line 1: 412 Segmentation fault      /sbin/probe -p", "during /sbin/probe -p"),
        ("Got a SIGILL while executing native code.", "SIGILL"),
        ("cysignals.signals.SignalError: Segmentation fault", "SIGSEGV"),
        ("$ echo $?\n134", "aborted"),
        ("python3.12 quit unexpectedly.", "Console"),
        ("Python has stopped working", "Event Viewer"),
        ("loading\n\nRestarting kernel...", "unless you asked for that"),
        ("error: symbol 'cut' not found in library 'libmesh.so'", "asked a library for cut"),
        ("OSError: C:\\m\\cells.pyd: Windows Error 193", "cells.pyd could not be loaded"),
        ("ValueError: cut.h(3)\nisn't compiled with cuda", "built without cuda"),
        ("RuntimeError: cuSparse internal error", "a call of cuSparse failed"),
        ("cut.cu 7 cuda execution failed with error 2", "out of memory"),
        ("cut.h:8 cudaFree(p) failed with error an illegal memory access was encountered", "CUDA error 700"),
        (
            "I0102 03:04:05.678901 1401 launch.py:9] 2030-01-02 03:04:05.000001: E cut.cc:6] no kernel: "
            "CUDA_ERROR_NOT_FOUND: named symbol not found",
            "error[cuda-error]: CUDA error 500",
        ),
        (
            'Python error: Bus error\n\nCurrent thread 0x01 (most recent call first):\n  File "a.py", line 1 in f',
            "SIGBUS",
        ),
        ("ImportError: dlopen(/e/_cut.so, 2): Symbol not found:\n\n_mesh_cut\n\nExpected in: flat", "needs mesh_cut"),
        (
            "Signal: Segmentation fault (11)\n[ 0] /m/a.so(+0x31)[0x7f01]\n[ 1] /m/libmpi.so(PMPI_Init+0x9)[0x7f02]",
            "MPI was starting",
        ),
        (
            "free(): invalid pointer\n#0  0x7f01 in cut () from /w/libmesh-0123abcd.so.2\n"
            "#1  0x7f02 in mesh () from /s/libmesh.so.1",
            "two copies of one library",
        ),
        (
            "!!!!!!! TVM encountered a Segfault !!!!!!!\n  0: tvm::backtrace_handler(int)\n  1: tvm::Cut()",
            "SIGSEGV in tvm::Cut",
        ),
        ("==7== Invalid write of size 8\n==7==    at 0x10AF: ??? (in /e/libmkl_core.dylib)", "a crash in libmkl_core"),
        ("ImportError: ROCm is not installed", "libraries of ROCm"),
        ("a.py:2: UserWarning: Could not load the mesh library", "note[load-failure]"),
        ("%Own  TotalTime  Function\n99.00% 99.00%  9.0s  9.0s  cut (mesh/a.py:5)", "goes to cut (mesh/a.py:5)"),
        ("step 1\nTerminated", "note[killed]"),
        ("modulenotfounderror: no module named 'mesh.cuda_cut_ops'", "compiled module"),
        ("RayError: A worker died or was killed while executing.\nThe process receives a SIGTERM.", "it did not crash"),
        ("exitcode : -6\nRoot Cause (first observed failure):\nrank : 2 (local)\nexitcode : 1 (pid: 7)", "from rank 2"),
        ('#9 Object "python", at 0x51, in Py_RunMain\n#8 Object "/e/cut.so", at 0x7f, in cut', "frames are cut off"),
        ("Segmentation fault\n" + "".join(f"#{n}  0x2aaab000000{n} in ?? ()\n" for n in range(5)), "names no frame"),
        (
            "received signal SIGSEGV,\n#0  0x7f01 in mesh::Cells::count_them_all() const ()\n   from /e/mesh.so\n"
            "#1  0x7f02 in mesh::cut() () from /e/mesh",
            "SIGSEGV in mesh.so",
        ),
        (
            "ImportError: dlopen(/e/m/a.so, 2): Symbol not found: _cut\nReferenced from: /e",
            "a.so is there, but it needs",
        ),
        (
            "mesher: error while loading shared libraries: libcut.so.2: cannot open shared object",
            "mesher is there",
        ),
        ("RuntimeError: CUDA error: initialization error", "check the driver"),
        ("RuntimeError: Some background workers are no longer alive", "a child process ended"),
        ("Error: Canceled future for execute_request message before replies were done", "the notebook's Python ended"),
        (
            "Signal: Segmentation fault: 11 (11)\n[ 0] 0 libsystem_platform.dylib 0x00007fff70001000 _sigtramp + 26\n"
            "[ 1] 1   ???   0x00007fff50001000 0x0 + 140734535569408\n[ 2] 2   libcut.dylib 0x110001000 cut + 42",
            "SIGSEGV in or under libcut.dylib",
        ),
    ],
)
def test_it_says_what_the_lines_around_show(text, words):
    assert words in printed(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The process died due a segmentation fault accessing address: 0x7f0012345678", "nothing is mapped"),
        ("exit code 3221225477\n#7 0x7ff01 wrap_binaryfunc\n#8 0x7ff02 PyObject_Call", "wrap_binaryfunc"),
        (f'File "/app/python38/ctypes/__init__.py", line 3, in f\n{NO_LIBRARY}', "your line"),
        ("Segmentation fault\n#0  0x7f01 in a () from /s/liba.so\n#1  0x7f02 in b () from /s/libb.so.3", "your code"),
    ],
)
def test_it_does_not_say_what_the_log_does_not_show(text, words):
    assert "error[" in printed(text)
    assert words not in printed(text)


@pytest.mark.parametrize("before", ["import ctypes\n", "import mesher\nprint(1)\n"])
def test_an_import_that_did_not_fail_is_not_blamed(before):
    assert "package mesher" not in printed(before + NO_LIBRARY)
    assert "package ctypes" not in printed(before + NO_LIBRARY)


def test_no_command_installs_what_only_an_import_statement_names():
    assert "pip install" not in printed(f"import mine\n{NO_LIBRARY}")


def test_names_for_other_systems_are_left_out():
    text = "".join(f"cannot load library '{name}': error 0x7e\n" for name in ("liba.so", "liba.dylib", "a.dll"))
    assert [finding.library for finding in explain_log("log", text.encode()).findings] == ["a.dll"]


def test_the_libraries_that_mkl_tried_are_one_finding():
    tried = "".join(f"failed with error : /e/libmkl_{kind}.so: undefined symbol: cut\n" for kind in ("mc", "def"))
    text = tried + "MKL FATAL ERROR: Cannot load neither libmkl_mc.so nor libmkl_def.so"
    [finding] = explain_log("log", text.encode()).findings
    assert finding.library == "libmkl_mc.so"
