"""Phrases that the text and Markdown formats share."""

import itertools
import re
import shlex

from libtrace.findings import Finding, Library, NativeFrame, Process, Report, Run, Runtime, ShutdownStep, Stacks, Thread
from libtrace.knowledge.demangling import brief
from libtrace.knowledge.launchers import rank_words
from libtrace.knowledge.paths import file_name, shortened
from libtrace.knowledge.shells import UNPRINTABLE
from libtrace.knowledge.windows_codes import status_name
from libtrace.vocabulary.records import RuntimeKind
from libtrace.wording.grammar import counted

LONGEST_COMMAND, RUNS_LISTED = 100, 8
SLOWEST_SHOWN, SLOW_SECONDS = 5, 0.002


def printable(text: str) -> str:
    """Text from a traced program must not steer the terminal, or start a line of its own."""
    if text.isascii() and text.isprintable():
        return text
    return UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def advice(finding: Finding) -> str:
    """Its fix, without the experiment."""
    return (finding.experiment.advice if finding.experiment else finding.fix) or ""


def _quoted(word: str) -> str:
    """For reading, on any system."""
    if re.fullmatch(r"[^\s'\"]+", word):
        return word
    return f'"{word}"' if "'" in word and '"' not in word else shlex.quote(word)


def command_line(argv: list[str]) -> str:
    program = [re.split(r"[/\\]", argv[0])[-1]] if argv else ["?"]
    line = " ".join(map(_quoted, [*program, *argv[1:]]))
    return line if len(line) <= LONGEST_COMMAND else line[: LONGEST_COMMAND - 3] + "..."


def _status(status: int) -> str:
    """Windows' own are known by their hexadecimal form."""
    name = status_name(status)
    return str(status) if status <= 0xFFFFFF else f"0x{status:08X}" + (f" ({name})" if name else "")


def ending(process: Process) -> str:
    if process.signal:
        return f"was killed by {process.signal}"
    if process.exit is not None:
        return f"exited with status {_status(process.exit)}"
    if process.end_time is not None:
        return "ended with an unknown status"
    if process.is_running:
        return "is running"
    return "was not seen to end" if process.detach_time is None else "was left running"


def run_headline(run: Run, report: Report) -> str:
    root = next((process for process in report.processes if process.id in run.processes[:1]), None)
    if root is None:
        return f"{command_line(run.command)} left no process in the trace"
    end = root.detach_time if root.end_time is None else root.end_time
    duration = "" if end is None else f" after {end:.1f} s"
    if run.attached and end is not None:
        duration = f" after {end - root.start_time:.1f} s of recording"
    how = "was stopped by --timeout" if run.timed_out else ending(root)
    rank = f"rank {root.rank} on {root.host}, " if report.job and root.rank is not None else ""
    return f"{command_line(run.command or root.argv)} ({rank}pid {root.pid}) {how}{duration}"


def run_headlines(report: Report) -> list[str]:
    """Many are one job's, which `job_lines` sums up."""
    if len(report.runs) <= RUNS_LISTED:
        return [run_headline(run, report) for run in report.runs]
    hosts = counted(len({process.host for process in report.processes}), "host")
    return [f"{command_line(report.runs[0].command)}, and {len(report.runs) - 1} more runs, on {hosts}"]


def job_lines(report: Report) -> list[str]:
    """A healthy job in one trace gets none."""
    if not (job := report.job):
        return []
    first = next((process for process in report.processes if process.id == job.first_process), None)
    ranks, lines = rank_words(job.first_failed).capitalize(), []
    if job.earlier_attempts:
        lines.append(f"The job had {counted(job.earlier_attempts, 'earlier attempt')}; the last one is judged here.")
    if len(job.first_failed) > 1:
        lines.append(f"{ranks} each failed first on its host; the hosts' clocks may differ.")
    elif first:
        among = " of those that were seen to end" if job.unseen or job.missing else ""
        lines.append(f"{ranks} failed first{among}: pid {first.pid} on {first.host} {ending(first)}.")
    groups = (
        ("Then {} failed.", job.failed_later),
        ("Then killed, probably by the launcher: {}." if first else "Killed from outside: {}.", job.killed),
        ("Not seen to end: {}. The launcher may have killed libtrace too, or the host may have failed.", job.unseen),
        ("There is no trace of {}.", job.missing if first or len(report.runs) > 1 else []),
    )
    return lines + [line.format(rank_words(numbers)) for line, numbers in groups if numbers]


def process_headline(process: Process) -> str:
    parent = f", child of {process.parent}" if process.parent else ""
    untraced = "" if process.traced else ", not traced"
    rank = "" if process.rank is None else f"rank {process.rank} on {process.host}, "
    was_hung = process.signal == "SIGKILL" and process.threads
    how = "was killed as it hung" if was_hung else ending(process)
    return f"{command_line(process.argv)} ({rank}{how}{parent}{untraced})"


def totals(report: Report) -> str:
    paths = {library.path or library.name for process in report.processes for library in process.libraries}
    words = f"{counted(len(paths), 'library', 'libraries')} in {counted(len(report.processes), 'process', 'processes')}"
    libraries = [
        each for process in report.processes for each in process.libraries if each.kept or each.unload_time is not None
    ]
    unloaded = {library.name for library in libraries if library.unload_time is not None}
    if kept := sorted({library.name for library in libraries if library.kept} - unloaded):
        words += f", {kept[0] if len(kept) == 1 else len(kept)} kept loaded"
    notes = sum(finding.severity == "note" for finding in report.findings)
    return f"{words}, {counted(notes, 'note')}" if notes else words


def affected_processes(finding: Finding, report: Report) -> str | None:
    """None where it can only be the command itself."""
    if not finding.processes or (len(report.runs) == 1 and finding.processes == report.runs[0].processes[:1]):
        return None
    first = next(process for process in report.processes if process.id == finding.processes[0])
    if len(finding.ranks) > 1 and first.rank is None:  # their launcher has the finding too
        affected = set(finding.processes)
        first = next((each for each in report.processes if each.id in affected and each.rank is not None), first)
    is_running = first.end_time is None and any(run.is_snapshot for run in report.runs)
    headline = command_line(first.argv) if is_running else process_headline(first)
    if len(finding.ranks) > 1:
        return f"{rank_words(finding.ranks)}, such as {headline}"
    more = f" and {len(finding.processes) - 8} more" if len(finding.processes) > 8 else ""
    return f"{', '.join(finding.processes[:8])}{more}: {headline}"


def frame_words(frame: NativeFrame) -> str:
    if frame.library is None or frame.offset is None:
        place = frame.library or ("an unknown place" if frame.address is None else f"{frame.address:#x}")
        return f"{frame.symbol} ({place})" if frame.symbol else place
    place = f"{frame.library}+{frame.offset:#x}"
    line = f" at {file_name(frame.file)}:{frame.line}" if frame.file else ""
    return (f"{brief(frame.symbol)} ({place})" if frame.symbol else place) + line


def stack_lines(finding: Finding | Thread | Stacks) -> dict[str, list[str]]:
    """Both stacks, innermost first, with a recursion's repeats folded."""
    python = [f"{line.path}:{line.line} in {line.function}" for line in finding.python_stack]
    return {"native": _folded([frame_words(frame) for frame in finding.native_stack]), "Python": _folded(python)}


def _folded(lines: list[str]) -> list[str]:
    groups = [(line, len(list(repeats))) for line, repeats in itertools.groupby(lines)]
    return [f"{line}, {count} times" if count > 1 else line for line, count in groups]


def own_libraries(process: Process) -> list[Library]:
    """What a forked child only inherited is listed under its parent."""
    return [library for library in process.libraries if not library.inherited or library.unload_time is not None]


def package_of(library: Library) -> str:
    return " ".join(filter(None, (library.package, library.package_version)))


def slowest_loads(process: Process, run: Run) -> list[tuple[str, str, str]]:
    """How long each took, its name, and the line that caused it."""
    timed = [(each.load_duration, each) for each in process.libraries if each.load_duration and not each.inherited]
    return [
        (
            f"{seconds:.3f} s",
            library.name,
            f"{short_site(library.load_site, run)}  {library.load_source or ''}".rstrip(),
        )
        for seconds, library in sorted(timed, key=lambda pair: -pair[0])[:SLOWEST_SHOWN]
        if seconds >= SLOW_SECONDS
    ]


def cuda_rows(process: Process) -> list[tuple[str, str]]:
    """The driver, and then which copy of each of NVIDIA's libraries it has."""
    supports = process.cuda_version and f"for CUDA up to {process.cuda_version}"
    driver = ", ".join(filter(None, (process.driver_version, supports)))
    copies = [
        (each.name, f"{each.path} ({package_of(each)})" if each.package else f"{each.path}")
        for each in own_libraries(process)
        if each.is_cuda
    ]
    return ([("driver", driver)] if driver and copies else []) + list(dict.fromkeys(copies))


def own_runtimes(process: Process) -> list[Runtime]:
    return [runtime for runtime in process.runtimes if not runtime.inherited or runtime.threads]


def runtime_row(runtime: Runtime) -> tuple[str, str, str, str, str]:
    """What it is, its library, its package, its threads, and its variables."""
    name = f"{runtime.vendor} OpenMP" if runtime.kind == RuntimeKind.OPENMP else runtime.vendor or "BLAS"
    is_set = [f"{name}={value}" for name, value in runtime.variables.items() if value is not None]
    unset = f"{', '.join(runtime.variables)} not set" if runtime.variables else ""
    return (
        " ".join(filter(None, (name, runtime.version))),
        runtime.library or "?",
        " ".join(filter(None, (runtime.package, runtime.package_version))),
        "" if runtime.threads is None else f"{counted(runtime.threads, 'thread')} started",
        ", ".join(is_set) or unset,
    )


def _shutdown_words(step: ShutdownStep, run: Run) -> str:
    if step.count == 0:
        who = short_site(step.site, run) or "an unknown place"
    elif step.symbol:
        who = f"{step.symbol} in {step.library}" + (f", {step.count} times" if step.count > 1 else "")
    else:
        who = f"{counted(step.count, 'handler')} of {step.library or 'no library'}"
    effects = [f"unloaded {', '.join(step.unloaded)}"] if step.unloaded else []
    if step.crashed:
        effects.append("crashed")
    return f"{who}: {' and '.join(effects)}" if effects else who


def shutdown_rows(process: Process, run: Run) -> list[tuple[float, str, str]]:
    """(time, phase, what happened), in order. A phase's own row has nothing else."""
    phases = [(phase.time, phase.name, "") for phase in process.phases]
    steps = [(step.time, step.phase, _shutdown_words(step, run)) for step in process.shutdown]
    return sorted(phases + steps, key=lambda row: row[0])


def short_site(site: str | None, run: Run) -> str:
    return shortened(site or "", run.cwd)


def moment(time: float | None) -> str:
    return "" if time is None else f"{time:.3f} s"


def thread_title(thread: Thread) -> str:
    return f"{thread.id} ({thread.name})" if thread.name else str(thread.id)
