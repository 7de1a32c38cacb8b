"""CUDA errors as frameworks print them: TensorRT, DGL, PyTorch and others; and failed assertions in kernels."""

import re
from collections.abc import Iterator

from libtrace.knowledge.cuda import ASSERTION, ERRORS, RENUMBERED, SHUT_DOWN, STICKY, Capability
from libtrace.knowledge.messages import LONGEST_QUOTE
from libtrace.knowledge.prose import is_in_prose
from libtrace.logs.observations import CudaError, LogFormat
from libtrace.logs.stacks import Stack, exception_stack
from libtrace.logs.tracebacks import HEADING, is_warning, traceback_near

LAUNCH_FAILURE = 719
_EXCEPTIONS = "(?i)cuda|cublas|cudnn|DGLError"
GPUS = {"P100": 60, "V100": 70, "T4": 75, "RTX ?20\\d0": 75, "A100": 80, "RTX ?30\\d0": 86, "A10G?": 86, "A6000": 86}
GPUS |= {"RTX ?40\\d0": 89, "L40?S?": 89, "H[12]00": 90, "B200": 100, "B300": 103, "RTX ?50\\d0": 120}
_ASSERTION = re.compile(
    r"(?<!\S)(\S+\.(?:cu|cuh|h|hpp|py):\d+): (.*?): block:"
    r" ?\[[\d, ]+\], thread: ?\[[\d, ]+\] Assertion [`'](.*?)[`'] failed"
)
_PHRASES = re.compile("|".join(f"(?P<e{code}>{kind.phrase})" for code, kind in ERRORS.items()), re.IGNORECASE)
_NAMES = re.compile(
    "|".join(  # but not in a comparison or at the end of a statement, as a compiler quotes them
        rf"(?<![=!]= )\b(?P<e{code}>(?:cudaError|CUDA_ERROR_)(?:{kind.names}))\b(?!;)" for code, kind in ERRORS.items()
    )
)
_NUMBER = re.compile(
    r"cuda (?:runtime |execution failed with )?(?:error|failure)"
    r"(?: in [\w:~]+| code)?[:= ]*\(?(\d{1,3})\b(?![.:]\w)|\[(\d{1,3})\] Call to cu"
    r"|(?:== cudaSuccess \(|THCudaCheck FAIL .{0,300}? error=|while calling cuda\w+\(.{0,400}? code: )"
    r"(\d{1,3})(?: vs\. 0\)| :|, )",
    re.IGNORECASE,
)
_IS_ABOUT_CUDA = re.compile(
    r"cuda\W{0,2}(?:runtime|driver|kernel launch|error|failure|out of memory|initialization)|cuda_?error"
    r"|no kernel image is available for|illegal memory access was enc|at line \d+ in file \S+\.cu$"
    r"|cuda [a-z ]{1,20} failed: |error loading cuda module|(?:gpu|cuda) ?assert|error \[cuda\]"
    r"|thcudacheck fail|cuda call|cuda failed|== cudasuccess \(\d"
    r"|\bcu[a-z_\d]+ failed: |gpulaunchkernel|\bcu[a-z]+_status_|while calling cuda\w+\("
    r"|\bcuda\w*(?:\(.{0,200}\)| execution| kernel)? (?:failed|returned)"
)
_WORDS = re.compile(
    r"\b(CU(?:BLAS|DNN|SOLVER|SPARSE|RAND)_STATUS_(?!SUCCESS)[A-Z_]+)|Error: CUDA error: ([a-z][a-z -]{8,80})$"
    r"|CUDA error \d+ at \S+: ([a-z][a-z -]{8,80})$"
    r"|(?:: |results in )(CUDA_ERROR_[A-Z_]+|cudaError[A-Z]\w+)(?=: [a-z]|:?$| \(\d+\))"  # a name that `ERRORS` lacks
)
_SOURCE_CODE = re.compile(r"""(?:if|elif|raise|assert|return|except|print)\b.*["'(]|[^:]*["'] (?:not )?in \w""")
_CHECK = re.compile(r"(?<!\S)(\S+\.(?:cu|cpp|cc|h))(?::(\d+)| \((\d+)\))")
_LINE_AND_FILE = re.compile(r"at line (\d+) in file (\S+)")
_ON_THE_NEXT_LINE = re.compile(r"\n.{1,300} at L:(\d+) in (\S+)")
# ggml, which llama.cpp and whisper.cpp use, gives the place and the call on the next lines.
_OF_GGML = re.compile(r"\s*current device: -?\d+, in function \w+ at (?P<source>.+:\d+)(?:\n(?P<call>cu\w+)\()?")
_OLD_CUDA = re.compile(r"libcudart\.so\.(?:[789]\.|10\.0)|cuda[-: v]*(?:[789]\.\d|10\.0)\b", re.IGNORECASE)


def named_gpus(text: str) -> list[Capability]:
    stated = re.findall(r"(?:compute|CUDA) capability (?:sm_)?(\d\d?)\.?(\d)\b", text)
    known = [divmod(capability, 10) for name, capability in GPUS.items() if re.search(rf"\b{name}\b", text)]
    return [(int(major), int(minor)) for major, minor in stated[:1]] or known


def _code(line: str, *, is_old: bool) -> tuple[int, int | None] | None:
    """Today's, and the old one if the line has that. Words are surer than a number."""
    worded, numbered = _PHRASES.search(line) or _NAMES.search(line), _NUMBER.search(line)
    stated = int(numbered[1] or numbered[2] or numbered[3]) if numbered else None
    if worded and worded.lastgroup:
        code = int(worded.lastgroup[1:])
        return code, stated if stated != code else None
    if stated is None or not stated:
        return None
    code = LAUNCH_FAILURE if is_old and stated == SHUT_DOWN else RENUMBERED.get(stated, stated)
    return code, stated if code != stated else None


def _assertions(text: str) -> Iterator[CudaError]:
    for count, found in enumerate(_ASSERTION.finditer(text) if "Assertion" in text else ()):
        error = CudaError(format=LogFormat.DEVICE_ASSERT, code=ASSERTION, position=found.start())
        error.source = found[1].rpartition("/s]")[2].rpartition("/it]")[2]  # a progress bar leaves its line open
        error.report, error.kernel = (
            f"assertion failed: {found[3]}",
            None if found[2] in ("operator()", "unknown") else found[2],
        )
        error.python = traceback_near(text, found.start(), _EXCEPTIONS) if not count else []
        error.texts = {found[0][found[0].index("Assertion") :]}
        yield error


def _is_source_code(line: str) -> bool:
    return not re.match(r"\S*Error: ", line) and bool(_SOURCE_CODE.match(line))


def _around(line: str, end: int) -> str:
    """A long line is quoted up to its telling words."""
    return line[: end + 40] if end + 40 > LONGEST_QUOTE else line


def parse(text: str, stacks: list[Stack]) -> Iterator[CudaError]:
    yield from _assertions(text)
    is_old, seen = bool(_OLD_CUDA.search(text)), set()
    for line in re.finditer(r"^(?!=====|Search for|frame #|\[bt\]).+", text, re.MULTILINE):
        if not _IS_ABOUT_CUDA.search(line[0].lower()) or _is_source_code(line[0]):
            continue
        words = _WORDS.search(line[0])
        telling = _PHRASES.search(line[0]) or _NAMES.search(line[0]) or _NUMBER.search(line[0]) or words
        if telling is None or is_in_prose(line[0], *telling.span()):
            continue
        if not (codes := _code(line[0], is_old=is_old) or (words and (0, None))):
            continue
        is_tensorrt = re.search(r"Cuda Error in|\[TRT\]|Cuda Runtime \(|TensorRT", line[0])
        error = CudaError(
            format=LogFormat.TENSORRT if is_tensorrt else LogFormat.CUDA_MESSAGE,
            code=codes[0],
            old_code=codes[1],
            position=line.start(),
            line=_around(line[0], telling.end()),
            texts={telling[0]},
        )
        error.words = next(filter(None, words.groups())) if words else None
        is_raised_next = "cuInit" in line[0] and text.startswith(HEADING, line.end() + 1)
        error.is_serious = error.code in STICKY or is_raised_next or not is_warning(line[0])
        if words and words[1] and not error.code:
            error.likely.append(
                "NVIDIA's libraries also fail after another kernel has, or when the GPU's memory is full."
            )
        if check := _CHECK.search(line[0]):
            path = check[1].lstrip('"(').rpartition("[")[2]
            error.source = f"{path}:{check[2] or check[3]}"
        elif check := _LINE_AND_FILE.search(line[0]) or _ON_THE_NEXT_LINE.match(text, line.end()):
            error.source = f"{check[2]}:{check[1]}"
        elif place := _OF_GGML.match(text, line.end()):
            # Not as `call`: the rules take an invalid value from a named call for a harmless probe.
            error.source, error.report = place["source"], f"ggml's call of {place['call'] or 'CUDA'} failed"
        if error.code not in seen:  # an echo is only counted
            seen.add(error.code)
            if stack := exception_stack(stacks, line.start()):
                error.format, error.native = stack.layout.format, stack.frames
            error.python = traceback_near(text, line.start(), _EXCEPTIONS)
        if (
            error.code == SHUT_DOWN
            and not _PHRASES.search(line[0])
            and not _NAMES.search(line[0])
            and not error.old_code
        ):
            error.likely.append("Before CUDA 10.1, a bare 4 meant that a kernel had failed, which is now 719.")
        yield error
