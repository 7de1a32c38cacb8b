"""`explain` raises no alarm over healthy logs, ordinary exceptions and prose. Each text is written here."""

import time

import pytest

from libtrace.explanation import explain_log


def raised_in(path, function, statement, exception):
    return f'Traceback (most recent call last):\n  File "{path}", line 3, in {function}\n    {statement}\n{exception}'


ORDINARY_EXCEPTIONS = [
    "KeyError: 'ORDER_STATUS_CODE'",
    "KeyError: 'CL_INVALID_NAME'",
    "NameError: name 'MAX_ERROR_COUNT' is not defined",
    "AttributeError: module 'settings' has no attribute 'DEFAULT_ERROR_MESSAGE'",
    "django.core.exceptions.ImproperlyConfigured: Set the APP_ERROR_EMAIL environment variable",
    "AssertionError: getTotal() returned -1",
    "E       AssertionError: assert 'SIGSEGV' == 'SIGTERM'",
    "RuntimeError: upload_file failed on 2024-05-01",
    "requests.exceptions.HTTPError: 404 Client Error: Not Found for url: https://example.org/libgrid.so",
    "grpc.RpcError: INTERNAL: Received RST_STREAM with error code 2",
    "api.ResourceExhaustedError: 429 Quota exceeded",
    "ConnectionError: RPC call to getBalance timed out",
    "RuntimeError: API version 2.1 is required, but the server offers 1.4",
    "AuthenticationError: invalid api key",
    "kubernetes.client.ApiException: Namespace staging not available",
    "redis.exceptions.ResponseError: ACL SETUSER failed",
    "db.ProgrammingError: SQLSTATE[42000]: Syntax error or access violation: 1064",
    'db.DatabaseError: ORA-00942: table or view "SALES_RESULT_DAILY" does not exist',
    "db.OperationalError: server closed the connection unexpectedly, so the server terminated abnormally",
    "PermissionError: Access violation for role guest",
    "ValueError: gpu must be an integer; validation failed",
    "ValueError: hipAngle failed validation",
    "ValueError: H5ADReader failed",
    "ValueError: Not a group id: abc",
    "ValueError: This plan only supports up to 4 GPUs",
    "RuntimeError: index not built for collection docs",
    "TypeError: unable to allocate 3 seats",
    "FileNotFoundError: Dataset librispeech_asr not found",
    "OSError: Unable to open file (unable to open file: name = 'a.h5', errno = 2, error message = 'No such file')",
    "ModuleNotFoundError: No module named 'discord.ext'",
    "ModuleNotFoundError: No module named 'semantic_kernel'",
    "ImportError: cannot import name 'Updater' from 'telegram.ext' (/e/site-packages/telegram/ext/__init__.py)",
    raised_in(
        "/app/shop/__init__.py",
        "<module>",
        "from shop.models import Order",
        "ImportError: cannot import name 'Order' from 'shop.models' (/app/shop/models.py)",
    ),
    raised_in(
        "/app/music.py",
        "load_library",
        "open(path)",
        "FileNotFoundError: [Errno 2] No such file or directory: 'songs.json'",
    ),
]
ORDINARY_LINES = [
    "h:1:1 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]\nh:1:1 [0] NCCL INFO Using network Socket",
    "[W socket.cpp:426] [c10d] The server socket has failed to listen on [::]:29400 (Address already in use).",
    "Could not load library with AVX512 support due to:\n"
    "ModuleNotFoundError(\"No module named 'faiss.swigfaiss_avx512'\")\n"
    "Loading faiss with AVX2 support.\nSuccessfully loaded faiss with AVX2 support.",
    'qt.qpa.plugin: Could not find the Qt platform plugin "wayland" in ""\nWindow shown',
    "Apex not built with cuda_ext, skipping",
    "cuDNN version 8902; fail_fast=False",
    "Epoch 2: train Error: 0.12, gpu mem 3.1G, failed samples 0",
    "GPU tests: 12 passed, 0 failed",
    "tests/test_gpu.py::test_a SKIPPED (RuntimeError: No CUDA GPUs are available)",
    "a.c:12:5: warning: unused\n   12 |     cudaError_t err = cudaErrorMemoryAllocation;\n[100%] Built target a",
    "ERROR: Could not find a version that satisfies the requirement libclang==99",
    '10.0.0.1 - - [01/Jan/2024:10:00:00 +0000] "GET /issues/segfault HTTP/1.1" 200 139',
    "ERROR Not Found: /static/libgrid.dll",
    "ERROR Job gpu-train-7 failed: bad config",
    "RPC call to heartbeat timed out, retrying",
    "Scheduler: not enough slots available, queueing task",
    "Failed to load model from file model.pkl, training a new one",
    "Failed to create window for tab 3; reusing the old one",
    "Check failed: disk usage is above 80%",
    "Enabling crash reporting for SIGSEGV, SIGABRT, SIGBUS",
    "Crash on segfault: false",
    "downloaded 3221225477 bytes",
    "downloaded 3221225773 bytes",
    "color 0xC0000017 applied",
]
PROSE = [
    "INTERNAL: do not share this report",
    "Answers are on Stack overflow.",
    "## Segmentation fault",
    "v1.2: segfault on exit resolved",
    "- Raise `ImportError: DLL load failed` with a better message",
    "**Q: On Windows: ``ImportError: DLL load failed: The specified module could not be found.``?**",
    "UCX ERROR messages are explained in the manual",
    "1# Install in venv\n2# Run in shell",
]
# Each is the real form of a message that a text above resembles.
FAILURES = [
    "KeyError: '__pyx_vtable__'",
    "IndexError: invalid unordered_map<K, T> key",
    "IndexError: invalid vector<T> subscript",
    "XlaRuntimeError: INTERNAL: bad layout",
    "TimeoutError: RPC call to execute_model timed out.",
    "RuntimeError: hipMalloc failed",
    "RuntimeError: ACL stream synchronize failed, error code:507018",
    "ValueError: Namespace Gtk not available",
    "ImportError: libyaml could not be loaded",
    "OSError: encoder jpeg not available",
    "MemoryError: Unable to allocate 74.5 GiB for an array with shape (100000, 100000)",
    "ModuleNotFoundError: No module named 'grid._ext'",
    "SystemError: <built-in function cut> returned a result with an error set",
    "llama_model_load: error loading model: unknown model architecture: 'grid'",
    "ValueError: Failed to load model from file: grid.gguf",
    "There are not enough slots available in the system to satisfy the 4",
    "RuntimeError: cut_impl: implementation for device cuda:0 not found.",
    "RuntimeError: The server socket has failed to listen on any address. (errno: 98 - Address already in use)",
    'qt.qpa.plugin: Could not find the Qt platform plugin "wayland" in ""\nAborted',
    "Check failed: it != cells.end()",
]


def alarms(text):
    return [each.message for each in explain_log("log", text.encode()).findings if each.severity != "note"]


@pytest.mark.parametrize("text", [*ORDINARY_EXCEPTIONS, *ORDINARY_LINES, *PROSE])
def test_it_raises_no_alarm(text):
    assert alarms(text) == []


@pytest.mark.parametrize("text", FAILURES)
def test_the_real_message_still_does(text):
    assert alarms(text)


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        ("", "INTERNAL: "),
        ("", "vk::"),
        ("", "a.cc:1: Check failed: x "),
        ("ImportError: cannot import name 'a' from '", "a_C."),
        ("implementation for device ", "a"),
        ("Referenced from: ", "/a"),
    ],
)
def test_long_line_is_read_quickly(start, repeated):
    before = time.process_time()
    alarms(start + repeated * (18_000 // len(repeated)))
    assert time.process_time() - before < 3
