"""`explain`, on a small log of each kind that people paste, and on text that only speaks of failures."""

import json
import re

import pytest
from support.environments import details
from support.lab import ROOT
from support.pasting import WAYS, explained

from libtrace.explanation import explain_log
from libtrace.knowledge.messages import MESSAGES, fixed_text
from libtrace.knowledge.messages.families import FAMILIES
from libtrace.render.answers import render_explanation
from libtrace.render.text import Style

LOGS = ROOT / "tests/logs"
EXPECTED = json.loads((LOGS / "expect.json").read_text())


def log(name):
    return (LOGS / name).read_text(encoding="utf-8")


def verdicts(content):
    return [(each.severity, each.rule, each.cause, each.library) for each in explain_log("log", content).findings]


@pytest.mark.parametrize("name", EXPECTED)
def test_log_gets_one_finding_that_names_its_parties(name):
    report = explain_log("log", log(name).encode())
    printed = " ".join(render_explanation(report, Style()).split())
    assert [(each.severity, each.rule) for each in report.findings] == [("error", EXPECTED[name]["rule"])]
    assert [words for words in EXPECTED[name]["mentions"] if words not in printed] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_log_reads_the_same_however_it_comes(name):
    plain = verdicts(log(name).encode())
    ways = [way for way in WAYS if way != "utf-16-bare" or log(name).isascii()]  # only ASCII shows that encoding
    assert {way: verdicts(WAYS[way](log(name))) for way in ways} == dict.fromkeys(ways, plain)


@pytest.mark.parametrize("name", ["glog.txt", "numpy-abi.txt", "omp15.txt", "coredumpctl.txt", "torch-symbol.txt"])
def test_failure_in_the_middle_of_a_long_log(name):
    steps = "".join(f"step {number} loss 0.5\n" for number in range(20_000))
    assert verdicts((steps + log(name) + steps).encode()) == verdicts(log(name).encode())


@pytest.mark.parametrize(
    "name", ["coredumpctl.txt", "glog.txt", "gdb-blame.txt", "faulthandler-package.txt", "event-viewer.txt"]
)
def test_log_whose_lines_markdown_has_joined(name):
    assert verdicts(" ".join(log(name).split()).encode()) == verdicts(log(name).encode())


def test_every_known_message_can_be_found_and_worded():
    for row in (*MESSAGES, *FAMILIES):
        fields = set(re.findall(r"\{(\w+)\}", row.message + row.likely + row.fix)) - {
            "package",
            "name",
            "owner",
            "place",
        }
        of_parties = {name for pattern in row.parties for name in re.compile(pattern).groupindex}
        for pattern in row.patterns:
            assert row in FAMILIES or len(fixed_text(pattern).encode()) >= 2, pattern
            assert fields <= {*re.compile(pattern).groupindex, *of_parties}, pattern


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        ("Process finished with exit code 139 (interrupted by signal 11: SIGSEGV)", "crash", "SIGSEGV"),
        (">>> import onnx\n>>> import tensorrt\nSegmentation fault (core dumped)", "crash", "as tensorrt was imported"),
        (
            "OSError: cannot load library 'a.dll': error 0x7e\ncannot load library 'a.dll': error 0x7e",
            "load-failure",
            "a.dll",
        ),
        ("Fatal Python error: PyThreadState_Get: no current thread", "crash", "a Python that is not running"),
        (
            "==7== Invalid read of size 1\n==7==    at 0x4853: use (b.c:6)\n==7==    by 0x1091: main (m.c:1)",
            "crash",
            "read in use",
        ),
        (
            "a.h (4) - Cuda Error in load: 702 (the launch timed out)\nterminate called after throwing an instance of "
            "'CudaError'\nAborted",
            "cuda-error",
            "702",
        ),
        ("Could not load this library: C:\\env\\codec\\core7.dll", "load-failure", "core7.dll could not be loaded"),
        ("Assertion lock->held failed at codec/frame.c:155", "crash", "failed check"),
        ("Exception Type: EXC_BAD_ACCESS (SIGKILL (Code Signature Invalid))", "killed", "signature"),
        ("-1073741819", "crash", "ACCESS_VIOLATION"),
        ("139", "crash", "SIGSEGV"),
        ("subprocess.CalledProcessError: Command 'x' returned non-zero exit status 3221225781.", "load-failure", "DLL"),
        ("train exited with code 137", "killed", "SIGKILL"),
        ("**Illegal instruction (core dumped)**", "crash", "SIGILL"),
        ("Speicherzugriffsfehler (Speicherabzug geschrieben)", "crash", "SIGSEGV"),
        (
            "[77.1] Out of memory: Killed process 812 (python) total-vm:9kB, anon-rss:8kB\nKilled",
            "killed",
            "memory ran out",
        ),
        ("python[7]: segfault at 8 in libops.so[7f00+100] error 4", "crash", "libops.so"),
        (
            "Faulting module name: jit.dll_unloaded, version: 1.0\nException code: 0xc0000005",
            "use-after-unload",
            "jit.dll",
        ),
        (
            "Problem Event Name: BEX64\nP1: python.exe\nP2: 3.9\nP3: 6\nP4: jit.dll_unloaded\nP8: c0000005",
            "use-after-unload",
            "jit.dll",
        ),
        (
            "Name der fehlerhaften Anwendung: python.exe, Version: 3.9.1.1, Zeitstempel: 0x5f7b4f1a\n"
            "Name des fehlerhaften Moduls: ops.dll, Version: 1.0, Zeitstempel: 0x5f7b4f1b\n"
            "Ausnahmecode: 0xc000001d\nFehleroffset: 0x0000000000001234",
            "crash",
            "ILLEGAL_INSTRUCTION in ops.dll",
        ),
        (
            "ImportError: DLL load failed while importing _ops: Das angegebene Modul wurde nicht gefunden.",
            "load-failure",
            "a DLL that it needs",
        ),
        ("ImportError: DLL load failed: 找不到指定的程序。", "load-failure", "needs a function"),
        ("ImportError: DLL load failed while importing _ops: ????", "load-failure", "_ops could not be loaded"),
        (
            "ImportError: /lib/libstdc++.so.6: version GLIBCXX_3.4.30' not found (required by /x/_ops.so)",
            "load-failure",
            "GLIBCXX_3.4.30",
        ),
        ("ImportError: libGL.so.1: cannot open shared object", "load-failure", "needs libGL.so.1"),
        ("AttributeError: /x/libops.so: undefined symbol: scale", "load-failure", "asked a library for scale"),
        ("ops: pool.c:12: run: Assertion `n > 0' failed.\nAborted", "crash", "failed check"),
        (
            "Fatal Python error: _enter_buffered_busy: could not acquire lock at interpreter shutdown",
            "crash",
            "as Python ended",
        ),
        (
            "collective operation timeout: WorkNCCL(SeqNum=9, OpType=BROADCAST, NumelIn=1) ran for 6 ms\n"
            "collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=1) ran for 6 ms",
            "hang",
            "BROADCAST on one rank and ALLREDUCE on another",
        ),
        (
            "#0  0x00007f01 in futex_wait () from /lib/libc.so.6\n#1  0x00007f02 in pool_join () from /x/libpool.so\n"
            "#2  0x00007f03 in run () from /x/libpool.so",
            "hang",
            "pool_join in libpool.so",
        ),
        (
            "#0  0x00007f01 in sem_wait () from /lib/libc.so.6\n#1  0x00007f02 in sigprof_handler () from "
            "/x/libprof.so\n#2  <signal handler called>\n#3  0x00007f03 in run () from /x/libpool.so",
            "hang",
            "sigprof_handler in libprof.so",
        ),
        (
            "Thread 1 Crashed:\n0   libsystem_c.dylib   abort + 124\n1   libops.dylib   ops::check() + 24",
            "crash",
            "libops.dylib aborted",
        ),
    ],
)
def test_short_paste(text, rule, words):
    finding, _ = explained(text)
    assert (finding.rule, words in finding.message, "error 0" in str(finding.details)) == (rule, True, False), (
        finding.message
    )


@pytest.mark.parametrize(
    ("cause", "consequence", "rule"),
    [
        ("omp15.txt", "torchrun.txt", "duplicate-runtime"),
        ("glog.txt", "nccl-timeout.txt", "crash"),
        ("cudnn-load.txt", "dataloader.txt", "load-failure"),
    ],
)
def test_what_only_follows_is_no_second_finding(cause, consequence, rule):
    aborted = log(consequence).replace("-11", "-6").replace("SIGSEGV", "SIGABRT")
    aborted = re.sub(r"(?i)segmentation fault", "Aborted", aborted)
    assert explained(log(cause) + aborted)[0].rule == rule


def printed(text):
    return " ".join(render_explanation(explain_log("log", text.encode()), Style()).split())


def interrupted(*frames):
    lines = (f'  File "/usr/lib/python3.11/{path}", line 9, in {function}\n    step()\n' for path, function in frames)
    return f"^CTraceback (most recent call last):\n{''.join(lines)}KeyboardInterrupt\n"


NO_HANDLE = "E xla/cuda_dnn.cc:10] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\n"
NOT_LOADED = (
    "ImportError: dlopen(/env/_ops.so, 2): Library not loaded: {}\n  Referenced from: /env/_ops.so\n  Reason: {}"
)
TWICE = "tried: '/lib/libops.dylib' (no such file), '/env/libops.dylib' (duplicate LC_RPATH '@loader_path')"
OF_DLIB = "RuntimeError: Error while calling {}(&out) in file /src/gpu.cpp:20. code: 2, reason: {}"
FREE_MEMORY = "E xla/cuda_dnn.cc:14] Memory usage: {} bytes free, 16000000000 bytes total.\n"


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        ("ImportError: DLL load failed", "load-failure", "an extension module could not be loaded"),
        ("ImportError : DLL load failed while importing _ops\nAny idea?", "load-failure", "_ops could not be loaded"),
        (
            "    from . import _ops as ops\nImportError: DLL load failed: module not found",
            "load-failure",
            "_ops is there",
        ),
        ("    import win32file\nImportError: DLL load failed: module not found", "load-failure", "Install pywin32"),
        ("ImportError: DLL load failed while importing win32api: procedure not found", "load-failure", "pywin32"),
        ("WindowsError: [Error 126] module not found", "load-failure", "Earlier ones need its folder on PATH"),
        ("ImportError: DLL load failed: Das Betriebssystem kann %1 nicht ausführen.", "load-failure", "older copy"),
        ("ImportError: DLL load failed while importing _ops: система не может запустить", "load-failure", "older copy"),
        ("dlopen(/tmp/_MEIa1/_ops.so, 2): code signature invalid", "load-failure", "--codesign-identity"),
        ("ImportError: /tmp/_MEIa1/_ops.so: undefined symbol: scale", "load-failure", "PyInstaller bundle"),
        ("RuntimeError: state.cc:7 CUDA_PATH is set but CUDA wasnt able to be loaded.", "load-failure", "onnxruntime"),
        ("[W:onnxruntime:Default] Failed to create CUDAExecutionProvider. Require cuDNN 9", "load-failure", "note["),
        (
            "OpenBLAS: Program will terminate because you tried to start too many threads\nSegmentation fault: 11",
            "oversubscription",
            "OPENBLAS_NUM_THREADS=1",
        ),
        (
            "n:1:2 [3] init.cc:9 NCCL WARN Your program may be hanging, this may be caused by a collective mismatch "
            "around rank 3.",
            "hang",
            "around rank 3",
        ),
        ("RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running", "hang", "same order"),
        (NO_HANDLE + FREE_MEMORY.format(9_000_000_000), "cuda-error", "though the GPU has free memory"),
        (NO_HANDLE + FREE_MEMORY.format(9_000_000), "cuda-error", "memory is full"),
        (
            "CUDA error: invalid argument\n  current device: 0, in function copy at /src/ggml/copy.cu:40\n"
            "  cudaMemcpyAsync(to, from, size)",
            "cuda-error",
            "/src/ggml/copy.cu:40",
        ),
        (NOT_LOADED.format("/tmp/pip-req-1/out/libops.dylib", "image not found"), "load-failure", "where it was built"),
        (NOT_LOADED.format("@rpath/libops.dylib", TWICE), "load-failure", "libops.dylib has the same LC_RPATH twice"),
        *(
            (NOT_LOADED.format("/env/libops.dylib", reason), "load-failure", f"which was found, but {words}")
            for reason, words in (
                ("tried: '/env/libops.dylib' (mach-o file, but is an incompatible architecture)", "is built for"),
                ("tried: '/env/libops.dylib' (code signature invalid)", "its code signature"),
                ("Incompatible library version: _ops.so requires version 9.0.0 or later", "is too old"),
            )
        ),
        (f"dlopen(/env/libops.dylib, 0x0006): {TWICE}", "load-failure", "-delete_rpath @loader_path"),
        ("ImportError: DLL load failed while importing _ssl: module not found", "load-failure", "a part of Python"),
        ("ModuleNotFoundError: No module named '_lzma'", "load-failure", "build Python again"),
        ("pywintypes.error: (193, 'LoadLibrary', 'Falsches Format')", "load-failure", "another processor"),
        ("LoadLibrary failed with error 126: module not found", "load-failure", "was not found"),
        ("ImportError: /x/_ops.so: undefined symbol: _Py_RefTotal", "load-failure", "version or build of Python"),
        ("OSError: /x/libmkl_intel_thread.so.2: undefined symbol: __kmpc_ok_to_fork", "load-failure", "libiomp5.so"),
        ("OSError: /x/libmkl_def.so: undefined symbol: mkl_dft_scale", "load-failure", "libmkl_rt"),
        ("OSError: /x/libjvm.so: cannot open shared object file: No such file", "load-failure", "JAVA_HOME"),
        ("JVMNotFoundException: No JVM shared library file (jvm.dll) found.", "load-failure", "JAVA_HOME"),
        ("ImportError: libmesh.so.4: cannot open shared object file", "load-failure", "its folder on LD_LIBRARY_PATH"),
        ("OSError: find_library() did not manage to locate a library called 'mesh'", "load-failure", "library mesh,"),
        ("ImportError: Mesh shared library not found.", "load-failure", "library Mesh,"),
        ("ImportError: failed to find libmesh. Check it", "load-failure", "library libmesh,"),
        ("FileNotFoundError: Shared library with base name 'mesh' not found", "load-failure", "library mesh,"),
        ("ImproperlyConfigured: Could not find the Mesh library (tried 'mesh')", "load-failure", "library Mesh,"),
        (
            'File "/env/site-packages/mesher/core.py", line 4, in <module>\n'
            "ImportError: Could not load the dynamic library",
            "load-failure",
            "mesher could not load its native library",
        ),
        ("MeshError: Mesh Library (libmesh.so) could not be loaded.", "load-failure", "which files it tried"),
        (
            "python.exe - Application Error\nThe instruction at 0x00401000 referenced memory at 0x00000010. The memory "
            "could not be read.",
            "crash",
            "STATUS_ACCESS_VIOLATION",
        ),
        (
            'Die Anweisung in "0x00401000" verweist auf Speicher in "0x00000010". Der Vorgang "written" konnte nicht',
            "crash",
            "STATUS_ACCESS_VIOLATION",
        ),
        ("The exception unknown software exception (0xc00000fd) occurred in the application", "crash", "stack"),
        ("RuntimeError: cublas runtime error : resource allocation failed at Blas.cu:9", "cuda-error", "this GPU"),
        ("RuntimeError: cuFFT error: CUFFT_INTERNAL_ERROR", "cuda-error", "(cuFFT)"),
        (OF_DLIB.format("cublasCreate", "the library did not start"), "cuda-error", "the library did not start"),
        (OF_DLIB.format("cudaMalloc", "out of memory"), "cuda-error", "the GPU is out of memory"),
        ("CUDADriverError: CUDA_ERROR_INVALID_SOURCE: device kernel source is invalid", "cuda-error", "INVALID_SOURCE"),
        ("DriverError: CUDA_ERROR_SYSTEM_NOT_READY: system not yet initialized", "cuda-error", "fabricmanager"),
        ("RuntimeError: cudaGetDeviceCount() Error 802: system not yet initialized", "cuda-error", "fabricmanager"),
        (
            "3it [00:01, 2.5it/s]/src/take.cu:7: take: block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.",
            "cuda-error",
            "source /src/take.cu:7",
        ),
        ("n:1:2 [0] ib.cc:9 NCCL WARN NET/IB : mlx5_1:1 Got async event : port error", "cuda-error", "ibstat"),
        ("n:1:2 [0] ib.cc:9 NCCL WARN NET/IB : Got completion with error 12, len 0", "cuda-error", "ib_write_bw"),
        ("n:1:2 [0] ib.cc:9 NCCL WARN Call to ibv_reg_mr failed", "cuda-error", "ulimit -l"),
        ("n:1:2 [0] b.cc:9 NCCL WARN Bootstrap : no socket interface found", "cuda-error", "NCCL_SOCKET_IFNAME"),
        ("CUDA backend failed to initialize: Unable to load cuPTI.", "load-failure", "note[load-failure]: JAX"),
        ("RuntimeError: Unable to initialize backend 'cuda': no devices", "load-failure", "JAX could not start"),
        (
            "RuntimeError: Unable to initialize backend 'cuda': issues with CUDA components:\n"
            "Outdated cuBLAS installation found.\nVersion JAX was built against: 120304\nMinimum supported: 120100\n"
            "Installed version: 120001",
            "load-failure",
            "JAX needs cuBLAS 120100 or later, and found 120001",
        ),
        (
            "".join(f"#{depth} 0x7f0{depth} in __futex_abstimed_wait_common () at futex.c:9\n" for depth in range(7))
            + "#7 0x401000 in PyThread_acquire_lock_timed () at Python/thread.c:9",
            "hang",
            "one of Python's locks",
        ),
        (interrupted(("threading.py", "_shutdown")), "hang", "note[hang]: Python was interrupted at its end"),
        (interrupted(("queue.py", "get"), ("threading.py", "wait")), "hang", "waited for another thread"),
        (
            "#21 0x00007f01 in scale () from /x/libops.so\n#22 0x00007f02 in run () from /x/libops.so\n"
            "Segmentation fault",
            "crash",
            "may be in something that this one called",
        ),
    ],
)
def test_finding_and_its_advice_fit_what_the_log_shows(text, rule, words):
    assert explained(text)[0].rule == rule
    assert words in printed(text)


@pytest.mark.parametrize(
    "frames",
    [
        "python(Py_RunMain+0x20)[0x401020]\n/lib/libc.so.6(__libc_start_main+0x80)[0x7f0180]\npython[0x401000]",
        "#40 0x00401020 in PyObject_Call () at Objects/call.c:9\n#41 0x00401040 in run_mod () at Python/run.c:9",
    ],
)
def test_stack_without_its_innermost_frames_does_not_blame_python(frames):
    finding, _ = explained(f"{frames}\nSegmentation fault (core dumped)")
    assert (finding.library, "cut off" in finding.likely[0]) == (None, True)


def test_interruption_is_told_only_for_a_wait_and_only_alone():
    assert verdicts(interrupted(("threading.py", "run"), ("json/decoder.py", "decode")).encode()) == []
    assert explained("Segmentation fault\n" + interrupted(("threading.py", "wait")))[0].rule == "crash"


@pytest.mark.parametrize("text", ["Run ended (interrupted by signal 10:SIGBUS)", "Bus error: 10"])
def test_bus_error_with_the_number_of_macos_gets_no_advice_for_linux(text):
    finding, _ = explained(text)
    assert (finding.signal, "/dev/shm" in printed(text)) == ("SIGBUS", False)


def test_unknown_complaint_before_an_abort_is_quoted():
    finding, _ = explained("step 3\nmesher: fatal: the grid has no cells\nAborted (core dumped)")
    assert details(finding)["just before"] == "mesher: fatal: the grid has no cells"


def test_package_and_symbol_have_their_owners():
    finding, _ = explained(log("torch-symbol.txt"))
    assert (finding.symbol, "PyTorch" in details(finding)["whose"]) == ("c10::cuda::SetDevice(int)", True)
    finding, _ = explained(
        'File "/env/site-packages/cv2/__init__.py", line 8, in <module>\n'
        "ImportError: libGL.so.1: cannot open shared object file: No such file or directory"
    )
    assert ("apt-get install libgl1" in finding.fix, "opencv-python-headless" in finding.fix) == (True, True)


@pytest.mark.parametrize(
    ("outermost", "command"),
    [
        (r"C:\my jobs\a.py", r'set "CUDA_VISIBLE_DEVICES=-1" && python "C:\my jobs\a.py"'),
        ("/src/ranker/__init__.py", "CUDA_VISIBLE_DEVICES= YOUR_COMMAND"),
        ("/usr/lib/python3.12/pdb.py", "CUDA_VISIBLE_DEVICES= YOUR_COMMAND"),
    ],
)
def test_next_command_suits_the_system_and_runs_no_librarys_file(outermost, command):
    text = f'File "{outermost}", line 1, in <module>\nRuntimeError: CUDA error: device-side assert triggered'
    assert explained(text)[1] == command


@pytest.mark.parametrize(
    "text",
    [
        "If you see Segmentation fault (core dumped), please send us a backtrace.",
        "Exit code 139 means that the process had a segmentation fault, and 137 that it was killed.",
        "We used to get `OMP: Error #15` and double free or corruption (!prev) before the upgrade.",
        "- Fixed a crash with 'terminate called without an active exception' when the pool is closed.",
        "When CUDA error: device-side assert triggered comes up, check the labels.",
        "A Fatal Python error: Segmentation fault is printed by faulthandler.",
        "The DLL load failed error usually means that a runtime is missing.",
        "Job status: Aborted\nTests killed: 3\nexit code 0\nreturn code 1",
        "gcc -shared a.o -L/opt/llvm/lib/libomp.so -o b.so\nld.lld: error: undefined symbol: scale",
        "tests/test_x.py::test_signal[Segmentation fault] PASSED\nstep 139 loss 3221225477.5",
        "  1   self_attn   Linear   0.2\n[ 12%] Building CXX object a.o\n#1 [internal] load build definition\n#2 DONE "
        "0.1s",
        "n:1:1 [0] NCCL INFO NET/Plugin: load returned 2 : libnccl-net.so: cannot open shared object file: No such "
        "file",
        "WARNING: libaio.so.1: cannot open shared object file: No such file or directory",
        "2026-01-01 10:00:00 WARNING: Retrying after CUDA error: out of memory, with half the batch",
        "- Fix `ImportError: libGL.so.1: cannot open shared object file` (#13)",
        "t.py::test_err[CUDA error: out of memory] PASSED",
        "INFO:jax._src.xla_bridge:Unable to initialize backend 'cuda': no attribute 'GpuAllocatorConfig'",
        "n:1:2 [0] ib.cc:9 NCCL WARN NET/IB : Got async event : client reregistration",
        "if (status == CUDA_ERROR_SYSTEM_NOT_READY) retry();\ncase CUDA_ERROR_NOT_READY:",
        'dma 0x1000 to 0x2000, mode "read"',
        "Continue? [y/N]: n\nAborted",
        "Direct leak of 9 byte(s) in 1 object(s) allocated from:\n#0 0x7f01 in malloc a.c:1\n#1 0x7f02 in leak b.c:2",
        ("`" * 8 + " ") * 40 + "x y",
        'raise RuntimeError("operator torchvision::nms does not exist")',
    ],
)
def test_prose_and_ordinary_logs_give_no_error(text):
    assert [each for each in verdicts(text.encode()) if each[0] != "note"] == []
