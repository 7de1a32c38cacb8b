"""The report's account of each run and process, apart from findings."""

import functools
import re
from collections.abc import Iterator

from libtrace import findings
from libtrace.analysis.marks import describe_marks
from libtrace.analysis.memory import describe_memory, describe_stays
from libtrace.analysis.shutdown import ShutdownOrder
from libtrace.analysis.threads import describe_runtimes, describe_threads
from libtrace.knowledge.cuda import is_cuda_library
from libtrace.knowledge.launchers import Seat, is_launcher, seat_in
from libtrace.model import FailedLoad, Lifetime, Moment, Process, Run
from libtrace.vocabulary.records import HangSign
from libtrace.wording.describe import native_frame, python_line, seconds, site, time_of


def _optional_seconds(time: int | None) -> float | None:
    return None if time is None else seconds(time)


def _stacks(run: Run, moment: Moment | None) -> findings.Stacks | None:
    if moment is None:
        return None
    return findings.Stacks(
        native_stack=[native_frame(run, frame) for frame in moment.native],
        python_stack=[python_line(run, frame) for frame in moment.python],
    )


def seats_in(run: Run) -> dict[Process, Seat]:
    """A launcher, and the script that starts it, may have had a rank from another launcher."""
    seats = {
        process: seat_in(next((each.environment for each in reversed(process.images) if each.environment), {}))
        for process in run.processes
    }
    launchers: set[Process] = set()
    for process in reversed(run.processes):
        if is_launcher(process.argv):
            launchers.add(process)
        if process.parent and (process in launchers or seats[process] not in (None, seats.get(process.parent))):
            launchers.add(process.parent)
    return {process: seat for process, seat in seats.items() if seat and process not in launchers}


def _library(run: Run, library: Lifetime, *, with_stacks: bool) -> findings.Library:
    facts, frame = run.facts_of(library), library.load.user_frame if library.load and library.load_duration else None
    package, version, manager = facts.package or (None, None, None)
    return findings.Library(
        name=library.name,
        path=library.path,
        load_time=None if library.before_attach else time_of(run, library.load_time),
        load_site=site(run, library.load),
        unload_time=_optional_seconds(library.unload_time),
        unload_site=site(run, library.unload),
        build_id=library.build_id,
        kept=bool(library.kept_by) and library.unload_time is None,
        before_attach=library.before_attach,
        inherited=library.inherited,
        exec_time=_optional_seconds(library.exec_time),
        package=package,
        package_version=version,
        package_manager=manager,
        file_version=facts.file_version,
        load_stacks=_stacks(run, library.load) if with_stacks and not library.inherited else None,
        unload_stacks=_stacks(run, library.unload) if with_stacks else None,
        is_cuda=is_cuda_library(library.name),
        load_duration=_optional_seconds(library.load_duration),
        load_source=run.sources.get((frame.path, frame.line)) if frame else None,
    )


def _no_space(process: Process) -> str | None:
    if not (file := process.ending.unplaced_file):
        return None
    from libtrace.wording.diagnoses import no_room_words  # late, as a healthy run has no diagnosis

    return no_room_words(file)


def _failed_load(run: Run, load: FailedLoad) -> findings.FailedLoad:
    failure = load.failure
    return findings.FailedLoad(
        name=load.name,
        message=load.message,
        time=seconds(load.moment.time),
        site=site(run, load.moment),
        code=failure.code if run.is_windows else None,
        flags=failure.flags,
        default_flags=failure.default_flags,
        added_directories=list(load.dll_directories),
        dll_directory=failure.dll_directory,
        cwd=failure.cwd,
        search_path=list(failure.search_path),
    )


def _exit_handlers(process: Process) -> list[findings.ExitHandlers]:
    groups: dict[object, findings.ExitHandlers] = {}
    for handler, count, ran in (each for image in process.images for each in image.shutdown.handlers.alike()):
        moment, owner = handler.registered, handler.function.library
        # Without its return address, a registration by a tail call would be put down to the loader.
        caller = next((frame.library for frame in moment.native if not frame.is_system), owner)
        key = (handler.kind, owner, caller, moment.python)
        if key not in groups:
            groups[key] = findings.ExitHandlers(
                kind=handler.kind,
                library=owner.name if owner else None,
                registered_by=caller.name if caller and not moment.before_attach else None,
                site=next((f"{frame.path}:{frame.line}" for frame in moment.user_frames), None),
            )
        groups[key].count += count
        groups[key].ran += ran
    return list(groups.values())


def _driver_version(process: Process) -> str | None:
    """Its file is named after it."""
    found = (
        re.search(r"/libcuda\.so\.(\d{3,}[\d.]+)$", each.path or "")
        for each in process.lifetimes
        if each.name.startswith("libcuda.")
    )
    return next((match[1] for match in found if match), None)


def _uncaught_exception(run: Run, process: Process) -> findings.UncaughtException | None:
    """At a prompt, Python prints one and goes on."""
    exception = process.ending.exception
    if exception is None or not (process.status == 1 or process.signal == "SIGINT"):
        return None
    moment = exception.moment
    return findings.UncaughtException(
        type=exception.name,
        site=next((f"{each.path}:{each.line}" for each in (*moment.own_frames, *moment.user_frames)), None),
        python_stack=[python_line(run, frame) for frame in moment.python],
    )


def describe_processes(
    run: Run, seats: dict[Process, Seat], *, with_stacks: bool, is_brief: bool
) -> Iterator[findings.Process]:
    """Forks share the accounts of what they have inherited, as they share it in the model."""
    account_of = functools.partial(_library, run, with_stacks=with_stacks)
    shared_account_of, order = functools.cache(account_of), ShutdownOrder(run)
    for process in run.processes:
        described = _process(run, process, seats.get(process))
        described.libraries = [
            shared_account_of(each) if each.inherited else account_of(each)
            for each in process.lifetimes
            if not each.is_program
        ]
        if not is_brief:
            described.exit_handlers, described.shutdown = _exit_handlers(process), order.of(process)
            described.marks = describe_marks(process)
            described.memory, described.stayed = describe_memory(process), describe_stays(run, process)
        yield described


def _process(run: Run, process: Process, seat: Seat | None) -> findings.Process:
    python = next((image.python for image in reversed(process.images) if image.python), None)
    return findings.Process(
        id=process.id,
        host=run.header.host,
        pid=process.shown_pid,
        inner_pid=process.inner_pid,
        parent=process.parent.id if process.parent else None,
        argv=list(process.argv),
        exit=process.status,
        signal=process.signal,
        rank=seat.rank if seat else None,
        traced=process.recorded and not process.gaps,
        python=python.version if python else None,
        python_release=f"{python.version}.{python.micro}" if python and python.micro is not None else None,
        no_space=_no_space(process),
        exception=_uncaught_exception(run, process),
        cuda_version=f"{version // 1000}.{version % 1000 // 10}" if (version := process.cuda.version) else None,
        driver_version=_driver_version(process),
        start_time=seconds(process.start_time),
        end_time=_optional_seconds(process.end_time),
        detach_time=_optional_seconds(process.detach_time),
        forked=process.fork is not None or process.is_fork,
        no_stacks=process.stall.obstacle if process.stall else None,
        fork_site=site(run, process.fork),
        threads=describe_threads(run, process),
        runtimes=describe_runtimes(run, process),
        failed_loads=[_failed_load(run, load) for load in process.failed_loads],
        phases=[
            findings.PhaseStart(name, seconds(time))
            for name, time in process.image.shutdown.phases
            if time >= process.start_time
        ],
    )


def describe_run(run: Run) -> findings.Run:
    survivors = set(run.end.survivors if run.end else ())
    matched = {index for process in run.processes for library in process.lifetimes for index in library.kept_by}
    return findings.Run(
        trace=run.trace,
        command=list(run.header.command),
        cwd=run.header.cwd,
        started=run.header.started,
        epoch=run.header.epoch,
        duration=seconds(run.last_time),
        complete=run.end is not None and not any(process.lost_records for process in run.processes),
        damaged_records=run.damaged_records,
        timed_out=run.diagnosis is not None and run.diagnosis.cause == HangSign.TIMEOUT,
        is_snapshot=run.diagnosis is not None and run.diagnosis.cause == HangSign.ASKED,
        platform=run.header.platform,
        processor=run.header.processor,
        page_size=run.header.page_size,
        libtrace=run.header.libtrace,
        system=", ".join(filter(None, (run.system.name, run.system.libc))) or None,
        processor_model=run.system.processor,
        attached=run.header.attached,
        quarantine=run.header.quarantine,
        keep_loaded=list(run.header.keep_loaded),
        unmatched_keep_loaded=[name for index, name in enumerate(run.header.keep_loaded) if index not in matched],
        processes=[process.id for process in run.processes],
        survivors=[
            process.id for process in run.processes if process.pid in survivors and run.by_pid[process.pid] is process
        ],
    )
