"""Keeps secrets out of a trace, which people attach to bug reports."""

from collections.abc import Mapping, Sequence

from libtrace.deferred import regex
from libtrace.knowledge.launchers import JOB_VARIABLES
from libtrace.knowledge.paths import readable
from libtrace.knowledge.runtimes import THREAD_LIMITS
from libtrace.tracefile.logins import is_user_option, secret_in_option_value, url_secrets, user_option_secrets
from libtrace.tracefile.secret_names import is_secret_name, may_hold, named_values, secret_names

MASK = "***"

_LOADER_VARIABLES = """
    LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT LD_BIND_NOW GLIBC_TUNABLES
    DYLD_LIBRARY_PATH DYLD_FRAMEWORK_PATH DYLD_FALLBACK_LIBRARY_PATH DYLD_FALLBACK_FRAMEWORK_PATH DYLD_INSERT_LIBRARIES
"""
_RUNTIME_VARIABLES = """
    OBJC_DISABLE_INITIALIZE_FORK_SAFETY NUMEXPR_NUM_THREADS OMP_THREAD_LIMIT OMP_DYNAMIC OMP_WAIT_POLICY OMP_PROC_BIND
    GOMP_SPINCOUNT KMP_DUPLICATE_LIB_OK KMP_AFFINITY KMP_BLOCKTIME MKL_THREADING_LAYER
    CUDA_VISIBLE_DEVICES CUDA_HOME CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING LOCAL_RANK
"""
RECORDED_VARIABLES = {*_LOADER_VARIABLES.split(), *_RUNTIME_VARIABLES.split(), *THREAD_LIMITS, *JOB_VARIABLES}

# Arguments may be megabytes long, so no pattern here can scan the same stretch again from each of its characters.
# Each follows the words, in lower case, of which a match holds one. Few texts have any, so few runs compile it.
_KNOWN_TOKENS = {
    ("bearer",): regex(r"(?i)\bbearer +([\w.~+/=-]{8,})"),
    ("hf_", "gh", "github_pat_", "glpat-", "sk-", "xox"): regex(
        r"\b((?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abps]-)(?=[\w-]{0,255}[A-Z\d])"
        r"(?:[\w-]{256,}|[\w-]{16,255}(?![\w./-])))"
    ),
    ("akia", "asia"): regex(r"\b(A[KS]IA[A-Z0-9]{16})\b"),
    ("eyj",): regex(r"((?:(?<![\w-])eyJ[\w-]{8,}|(?<=-)eyJ[\w-]{8,255})\.[\w-]{8,}\.[\w-]+)"),
}
_PROGRAM_OPTION = regex(r"-[A-Za-z]*c")
_HAS_PROGRAM = regex(r"(?<!\S)-[bBdEiIOPqRsSuvx]*c")  # -cPROGRAM, or a whole command in one argument
_ARGUMENTS_OF_CONTEXT = 10


def mask_text(text: str) -> str:
    # All are sought in the text as it came, since masking one could remove the sign of another.
    patterns = (pattern for words, pattern in _KNOWN_TOKENS.items() if may_hold(text, words))
    tokens = (token.span(1) for pattern in patterns for token in pattern.finditer(text))
    secrets = sorted([*named_values(text), *url_secrets(text), *user_option_secrets(text), *tokens])
    pieces: list[str] = []
    done = 0
    for start, end in secrets:
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _has_strings(source: str) -> bool:
    return "'" in source or '"' in source


def mask_source(source: str) -> str:
    """Python, of which a line may be all there is. One that has a telling name keeps no string's value."""
    lines = source.split("\n") if _has_strings(source) else []
    if telling := {number for number, line in enumerate(lines, 1) if any(secret_names(line))}:
        from libtrace.tracefile.string_literals import replace_strings  # late, as few lines have one

        source = replace_strings(source, telling, MASK)
    return mask_text(source)


def _mask_argument(argument: str, before: Sequence[str]) -> str:
    previous = before[-1] if before else ""
    if previous.startswith("-") and is_secret_name(previous) and not argument.startswith("--"):
        return MASK
    name, _, value = argument.partition("=")
    if value and is_secret_name(name):
        return f"{name}={MASK}"
    if is_user_option(previous) and (start := secret_in_option_value(argument, before[:-1])) is not None:
        return mask_text(argument[:start] + MASK)
    is_source = previous == "-c" or (previous.endswith("c") and _PROGRAM_OPTION.fullmatch(previous))
    is_source = is_source or (_has_strings(argument) and _HAS_PROGRAM.search(argument))
    return mask_source(argument) if is_source else mask_text(argument)


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    return [
        _mask_argument(readable(argument), arguments[max(index - _ARGUMENTS_OF_CONTEXT, 0) : index])
        for index, argument in enumerate(arguments)
    ]


def recorded_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: readable(value) for name, value in environment.items() if name in RECORDED_VARIABLES}
