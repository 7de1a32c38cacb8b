"""`explain` on kinds of paste that public reports have. Each text is written here, after the form of such a paste."""

import pytest
from support.pasting import printed

SAYS = [
    ("W0101 api.py:7] Received 1 death signal, shutting down workers", "SIGHUP ended the job"),
    (
        '  File "/e/site-packages/mesher/c.py", line 3, in <module>\n'
        "OSError: dlopen(/usr/local/lib/libcut.dylib, 2): no suitable image found. Did find:\n"
        "/usr/local/lib/libcut.dylib: mach-o, but wrong architecture",
        "Install a build of libcut.dylib for",
    ),
    (
        "3.25 C++ Traceback (most recent call last):\n"
        "3.25 0   inflateInit2\n"
        "3.25 \n"
        "3.25 Error Message Summary:\n"
        "3.25 FatalError: `Segmentation fault` is detected by the operating system.\n",
        "It is in zlib",
    ),
    (
        "Could not load library libcudnn_a.so.8. Error: /usr/lib/libcudnn_a.so.8: undefined symbol: cut",
        "two versions are mixed",
    ),
    ("[METAL] Command buffer execution failed: Insufficient Memory", "GPU ran out of memory"),
    ("Terminating app due to uncaught exception 'NSRangeException', reason:\nindex 3 beyond bounds", "index 3 beyond"),
    (
        "nanny - WARNING - Worker exceeded 95% memory budget. Restarting\n"
        "nanny - INFO - Worker process 7 was killed by signal 15",
        "share of memory",
    ),
    (
        'launched using "srun", but OMPI was not built with SLURM\'s PMI support\n*** An error occurred in MPI_Init',
        "--mpi=pmix",
    ),
    (
        "ImportError: dlopen(/e/site-packages/mesher/_c.so, 2): Library not loaded: @rpath/libcells.7.dy"
        "lib\n"
        "  Referenced from: /e/lib/libcut.2.dylib\n"
        "  Reason: image not found",
        "libcut.2.dylib, which it uses, needs libcells.7.dylib",
    ),
    (
        "python.exe caused an Access Violation at location 000000006A001000 in module cut.pyd Reading fr"
        "om location 0000000000000008.\n"
        "000000006A001000 0000000000000000 0000000000000000 0000000000000000  cut.pyd!slice\n"
        "000000006A002000 0000000000000000 0000000000000000 0000000000000000  cut.pyd!run",
        "slice",
    ),
    (
        "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, Num"
        "elIn=1, NumelOut=1)\n"
        "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, Num"
        "elIn=64, NumelOut=64)",
        "1 elements on one rank and 64",
    ),
    ('DatabaseError: cannot open the client: "C:\\cut\\cut.dll is not a valid Win32 application"', "another processor"),
    ("RuntimeError: CUDA error: an illegal memory access was encountered", "message RuntimeError: CUDA error"),
    (
        "Faiss assertion 'err == cudaSuccess' failed in cut() at cut.cu:7; details: CUDA error 700 an il"
        "legal memory access was encountered",
        "what reaches faiss",
    ),
    ("Exception: Error loading CUDA module: CUDA_ERROR_FILE_NOT_FOUND (301)", "compiled as the program ran"),
    (
        "Thread 0 Crashed:\n"
        "0 mesher.cpython-313-darwin.so 0x000000010000 cut + 8\n"
        "1 mesher.cpython-313-darwin.so 0x000000010010 run + 8",
        "another version of mesher,",
    ),
    ("OSError: [Errno -101] NetCDF: HDF error: 'a.nc'\nfree(): invalid pointer", "may show the cause"),
    (
        "Primary job  terminated normally, but 1 process returned\n"
        "a non-zero exit code. Per user-direction, the job has been aborted.",
        "that rank's own error",
    ),
    ("OpenGL.error.GLError: GLError(\n err = 1282,", "OpenGL refused a call"),
    (
        "[0]PETSC ERROR: #1 cut_c()\n"
        "[0]PETSC ERROR: #2 MatCut() at /src/cut.c:14\n"
        "[0]PETSC ERROR: #3 Solve() at /src/solve.c:9",
        "cut_c",
    ),
    ("The application was unable to start correctly (0xc000012d).", "paging file"),
    ('raise ImportError("Failed to load the cells shared library.")', "note[load-failure]"),
    (
        "Error no kernel image is available for execution on the device at line 7 in file /b/bitsandbytes/csrc/ops.cu",
        "gpu-arch-mismatch",
    ),
    (
        "E cuda_diagnostics.cc:2] kernel version 500.1.2 does not match DSO version 510.3.4 -- cannot find",
        "different versions",
    ),
    (
        "h:1:1 [0] NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libnccl-net.so: cann"
        "ot open shared object file",
        "only inform",
    ),
    ("OMP: Info #276: omp_set_nested routine deprecated", "healthy programs print this"),
    ("RuntimeError: Unspecified error in H5Dcut_all (return value <0)", "HDF5 failed"),
    ("/b/src/Cut.cpp (99) : internal error : GPU cutStage fail to launch kernel!!", "failed on the GPU"),
    (
        '  File "/e/lib/python3.11/importlib/__init__.py", line 3, in import_module\n'
        "    go()\n"
        '  File "/opt/lib/python3.8/site-packages/mesher/a.py", line 3, in <module>\n'
        "    go()\n"
        "ModuleNotFoundError: No module named 'mesher._mesher'",
        "folder of Python 3.8, and Python 3.11",
    ),
    (
        "Check failed: cells > 0\n"
        "*** Check failure stack trace: ***\n"
        "    @ 0x7f0000001001  google::LogMessage::Fail()\n"
        "    @ 0x7f0000001002  google::LogMessageFatal::~LogMessageFatal()\n"
        "    @ 0x7f0000001003  mesher::Cut()\n"
        "    @ 0x7f0000001004  mesher::Run()",
        "mesher::Cut aborted the process over a failed check",
    ),
    (
        "F xla/a.cc:1] Non-OK-status: run()\nStatus: INTERNAL: ptxas exited with non-zero error code 139, output:",
        "assembler, could not",
    ),
    ("RuntimeError: CUDA operation failed: device kernel image is invalid", "CUDA error 200"),
    (
        "mca: base: component_find: unable to open /x/mca_cut: perhaps a missing symbol, or compiled for another",
        "could not load its plugins",
    ),
    (
        "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=ALLGATHER, NumelIn=1)",
        "NCCL_P2P_DISABLE",
    ),
    (
        "cut: the size must be even\n\nterminate called after throwing an instance of 'CutError'\nAborted",
        "size must be even",
    ),
    (
        "Signal (11) received.\n"
        " 0# OnSignal(int) at signal.cc:?\n"
        " 1# 0x00007F0000001000 in /usr/lib64/libc.so.6\n"
        " 2# cut() in /x/libcut.so\n"
        " 3# run() in /x/libcut.so",
        "SIGSEGV in libcut.so",
    ),
    ("ImportError: Pre-compiled binaries for mesher are not available.", "could not import its compiled part"),
    ("Error: Kernel died with exit code 3221225477.", "STATUS_ACCESS_VIOLATION"),
    ("Chain [1] error: terminated by signal 3221225657", "error[load-failure]"),
    (
        "ImportError: /e/lib/python3.9/site-packages/mesher/../../../libcut.so.4: undefined symbol: cells_count",
        "Upgrade libcut.so.4 and what it uses",
    ),
    ("*** The MPI_Comm_size() function was called before MPI_INIT was invoked.", "Import mpi4py.MPI before"),
    ("Exit Code: -1073740791\nucrtbase.dll (code 0xe06d7363)", "nothing caught one"),
    ("Exception: init failed. error code: CUT_ERR_DEVICE_BUSY", "failed (CUT_ERR_DEVICE_BUSY)"),
    ("RuntimeError: Failed to find C compiler. Please specify via CC", "compiles code as it runs"),
    ("AttributeError: module 'lib' has no attribute 'X509_CUT'", "do not belong together"),
    ("ValueError: Failed to create llama_context", "smaller context"),
    ("RuntimeError: call aclnnCut failed, detail: none", "runtime of an accelerator"),
    ("tcmalloc: large alloc 2147483648 bytes == 0x10 @ 0x20", "only a notice"),
    (
        "Program received signal SIGSEGV, Segmentation fault.\n"
        "#0  0x00007ffff0001000 in  () at /usr/lib/libcut.so.0\n"
        "#1  0x00007ffff0002000 in run () at /e/site-packages/mesher/_c.so",
        "SIGSEGV in libcut.so.0",
    ),
    (
        '  File "C:\\Anaconda3\\lib\\site-packages\\mesher\\a.py", line 3, in <module>\n'
        "    import _cut\n"
        "ImportError: DLL load failed while importing _cut: The specified module could not be found.",
        "from one channel",
    ),
    ("ImportError: DLL load failed while importing _cut: %1 is not a va", "another processor"),
    ('$ ulimit -v 2000000\n$ python -c "import mesher"\nSegmentation fault', "Raise that limit"),
    (
        "ImportError: dlopen(/src/mesher/base.so, 2): Library not loaded: libMesherCore.1.dylib\n"
        "  Reason: image not found",
        "part of the same package",
    ),
    ("RuntimeError: Error while calling cudaGetDevice(&id) in file cut.cpp:20. code: 3, reason: in", "CUDA error 3"),
    (
        "ImportError: /e/site-packages/mesher/a/../../mesh_tools.libs/libgomp-0a1b2c3d.so.1: cannot allo"
        "cate memory in static TLS block",
        "Import mesh-tools before",
    ),
    (
        "Program received signal EXC_BAD_ACCESS, Could not access memory.\n"
        "Reason: KERN_INVALID_ADDRESS at address: 0x0000000000000010\n"
        "#0  0x0000000100001000 in H5F_cut (f=0x1) at H5F.c:17\n"
        "#1  0x0000000100002000 in run (a=0) at run.c:5",
        "another version of HDF5",
    ),
    (
        "ImportError: /u/.cache/torch_extensions/py39/cut/cut.so: cannot open shared object file: No suc"
        "h file or directory",
        "compiled at its first use",
    ),
    ("subprocess.CalledProcessError: Command './cut a.conf' returned non-zero exit status 134", "That program crashed"),
    ("MPID_Init(64).......:  PMI2 init failed: 1\nAborted", "did not reach its launcher"),
    ("n:1:2 [3] proxy.cc:11 NCCL WARN Socket recv failed\nn:1:2 [3] NCCL INFO init.cc:9 -> 3", "a call of NCCL failed"),
    ("eglInitialize failed\nFatal Python error: Segmentation fault", "OpenGL"),
    (
        "Fatal Python error: Segmentation fault\n"
        "\n"
        "Current thread 0x00007f01 (most recent call first):\n"
        '  File "/e/site-packages/mesher/io/',
        "in a call that mesher made",
    ),
    ("[1.5] [h:1:0] send.c:17 UCX  ERROR invalid datatype: 16", "UCX_TLS"),
    (
        "NCCL WARN Could not find a path, falling back to simple order\n"
        "NCCL WARN Could not find NET with id 0\n"
        "RuntimeError: NCCL error in: a.cpp:3, internal error",
        "reason Could not find NET",
    ),
    ("GGML_ASSERT: C:\\My Files\\ggml.c:57: can_cut(a, b)", "can_cut(a, b)"),
    (
        "Loaded runtime CuDNN library: 5005 (compatibility version 5000) but source was compiled with 5110",
        "built for cuDNN 5110, and found 5005",
    ),
]
NEVER_SAYS = [
    ("import done\nSegmentation fault (core dumped)", "imported"),
    ("from here on it is slow\nSegmentation fault (core dumped)", "imported"),
    (
        "*** Break *** segmentation violation\n"
        "0x0000000114000010 in Tidy + 0x34 from /x/libCut.so\n"
        "0x0000000114000020 in Dispatch + 0x34 from /x/libCut.so\n"
        "0x00007fff8a000010 in _sigtramp + 0x1a from",
        "libCut",
    ),
    (
        "OSError: dlopen(/e/site-packages/mesher/c.so, 6): Library not loaded: /usr/local/lib/libcells.d"
        "ylib\n"
        "  Referenced from: /Users/so",
        "which it uses",
    ),
    ("The exit codes of the workers are {SIGBUS(-10)}", "/dev/shm"),
    (
        "E xla/cuda_driver.cc:1] failed call to cuInit: INTERNAL: CUDA error: Failed call to cuInit: CUD"
        "A_ERROR_NO_DEVICE: no CUDA-capable device is detected",
        "does not know",
    ),
    ("libc++abi: terminating with uncaught exception of type CutError\nzsh: abort      ipython", "CutErrorzsh"),
    ('$ python -c "import mesher"\nSegmentation fault', "Import mesher alone"),
    (
        "F0000 00:00:1.5 2 cut.cc:15] Check failed: ok (mediapipe/cut.cc:2)\n"
        "*** Check failure stack trace: ***\n"
        "    @ 0x14d000001  absl::log_internal::LogMessage::Flush()\n"
        "    @ 0x14d000002  absl::log_internal::LogMessageFatal::~LogMessageFatal()\n"
        "    @ 0x14d000003  absl::log_in",
        "absl::",
    ),
    (
        "Thread 0 Crashed:\n"
        "0 libsystem_kernel.dylib 0x000000010000 __pthread_kill + 8\n"
        "1 libsystem_c.dylib 0x000000010010 abort + 8\n"
        "2 libcut.dylib 0x000000010020 give_up + 8",
        "damaged pointer",
    ),
    (
        'LoadLibrary failed with error 126 "" when trying to load "D:\\work\\local\\cut.dll"\n'
        'LoadLibrary failed with error 126 "" when trying to load "D:\\work\\loc',
        "loc is there",
    ),
]


@pytest.mark.parametrize(("text", "words"), SAYS)
def test_it_says_what_the_paste_shows(text, words):
    assert words in printed(text)


@pytest.mark.parametrize(("text", "claim"), NEVER_SAYS)
def test_it_finds_the_failure_and_claims_no_more(text, claim):
    output = printed(text)
    assert ("Read as:" in output, claim in output) == (True, False), output
