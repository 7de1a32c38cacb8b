"""Words for BLAS and OpenMP runtimes."""

from collections.abc import Iterable

from libtrace.findings import Detail, Finding, Severity
from libtrace.model import Process, Run
from libtrace.model.runtimes import Runtime
from libtrace.vocabulary.records import RuntimeKind
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording import describe
from libtrace.wording.fields import new_finding, set_library

KIND_NAMES: dict[str, str] = {RuntimeKind.BLAS: "BLAS", RuntimeKind.OPENMP: "OpenMP"}
SEPARATE_POOLS = (
    "Each has threads of its own, and a limit set through one does not reach the others. To have just one, install "
    "these packages from a source where they share it, such as conda-forge."
)


def named(runtime: Runtime) -> str:
    """`libgomp.so.1 (GNU OpenMP, from torch)`."""
    package = f", from {runtime.facts.package}" if runtime.facts.package else ""
    return f"{runtime.library.name} ({runtime.title}{package})"


def origin(run: Run, runtime: Runtime) -> str:
    """What it is, and who loaded it."""
    library, facts = runtime.library, runtime.facts
    words = [f"{' '.join(filter(None, (runtime.title, facts.version)))} in {library.path or library.name}"]
    if facts.package:
        words.append(f"from {' '.join(filter(None, (facts.package, facts.package_version)))}")
    if not run.source.has_history:
        return ", ".join(words)
    if library.load is None:
        return ", ".join([*words, "loaded before the attach" if library.before_attach else "loaded with the program"])
    frames = library.load.user_frames
    words.append(f"loaded at {describe.short_site(run, library.load) or 'an unknown place'}")
    if len(frames) > 1:
        words[-1] += f" (under {describe.short_line(run, frames[-1])})"
    return ", ".join([*words, f"for {library.requested}"] if library.requested else words)


def runtime_finding(
    run: Run, process: Process, rule: Rule, severity: Severity, message: str, runtime: Runtime
) -> Finding:
    finding = new_finding(run, process, rule, severity, message)
    set_library(finding, run, runtime.library)
    return finding


def add_origin(finding: Finding, run: Run, runtime: Runtime) -> None:
    if run.source.has_threads:
        finding.details.append(Detail("runtime", origin(run, runtime)))


def limits_for(variables: Iterable[tuple[str, ...]]) -> str | None:
    """Takes those of each BLAS. The last is the one that it shares with others."""
    names = " and ".join(sorted({each[-1] for each in variables if each}))
    return f"Each has threads of its own. To limit them all, start the program with {names} set." if names else None
