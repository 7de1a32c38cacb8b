"""Words for what holds a stale pointer, and the fix that fits it."""

import re

from libtrace.findings import Detail, Finding, Holder
from libtrace.knowledge.signals import signal_name
from libtrace.model import Lifetime, Location, Reference, Run
from libtrace.vocabulary.records import HolderKind, Platform, PoolItem, Role
from libtrace.vocabulary.verdicts import ExperimentKind
from libtrace.wording import deep_holders, describe
from libtrace.wording.experiments import propose

PINNING: dict[str, str] = {Platform.WINDOWS: "pin it with GetModuleHandleEx", Platform.MACOS: "never dlclose it"}
POOL_ITEM_WORDS: dict[str | None, str] = {PoolItem.TIMER: "timer", PoolItem.WAIT: "wait", PoolItem.WORK: "work item"}
POOL_REMEDIES: dict[str | None, str] = {
    PoolItem.TIMER: "Stop the timer and wait for its callbacks (SetThreadpoolTimer with no time and then "
    "WaitForThreadpoolTimerCallbacks, or DeleteTimerQueueTimer) before the unload",
    PoolItem.WAIT: "End the wait and wait for its callbacks (SetThreadpoolWait with no handle and then "
    "WaitForThreadpoolWaitCallbacks, or UnregisterWaitEx) before the unload",
    PoolItem.WORK: "Wait for the work to finish (WaitForThreadpoolWorkCallbacks) before the unload",
}


def _registrant(reference: Reference) -> Location | None:
    """None where the function that registered it left by a tail call."""
    frames = reference.registered.native if reference.registered else ()
    if (
        reference.kind == HolderKind.THREAD and frames and frames[0].is_system
    ):  # on Windows, the loader's DLL starts threads too
        frames = frames[1:]
    caller = next((frame for frame in frames if not (frame.library and frame.library.role == Role.LIBC)), None)
    return None if caller is None or caller.is_system or caller.is_bridge else caller


def holder(run: Run, reference: Reference) -> Holder:
    """A variable, or the one that leads to a heap block. For anything else, the function that registered it."""
    place = reference.variable or reference.root or _registrant(reference)
    library = place.library.name if place and place.library else None
    return Holder(kind=reference.kind, library=library, symbol=run.symbol_name(place) if place else None)


def variable_name(run: Run, variable: Location) -> str:
    return run.symbol_name(variable) or describe.code(run, variable)


def _signal(run: Run, reference: Reference) -> str:
    return signal_name(reference.holder, is_macos=run.is_macos)


def holder_words(run: Run, reference: Reference) -> str:
    if reference.held:
        return deep_holders.holder_words(run, reference, reference.held)
    if reference.variable:
        owner = reference.variable.library.name if reference.variable.library else "a library"
        return f"{variable_name(run, reference.variable)}, a global of {owner}"
    if reference.pool_item in POOL_ITEM_WORDS:
        return f"the callback of a {POOL_ITEM_WORDS[reference.pool_item]} of the thread pool"
    words: dict[str, str] = {
        HolderKind.KEY_DESTRUCTOR: "the destructor of a thread key",
        HolderKind.SIGNAL_HANDLER: f"the handler of {_signal(run, reference)}",
        HolderKind.EXIT_HANDLER: f"a handler given to {reference.handler_kind or 'at_quick_exit'}",
        HolderKind.FLS_CALLBACK: f"the callback of fiber-local storage slot {reference.holder}",
        HolderKind.EXCEPTION_HANDLER: "a vectored exception handler"
        if reference.holder
        else "the unhandled-exception filter",
        HolderKind.CONSOLE_HANDLER: "a console control handler",
        HolderKind.FORK_HANDLER: "a handler given to pthread_atfork",
        HolderKind.THREAD: f"thread {reference.holder}",
    }
    return words.get(reference.kind, reference.kind)


def registration_details(run: Run, reference: Reference) -> list[Detail]:
    if reference.held:
        return deep_holders.way_details(run, reference, reference.held)
    moment, registrant = reference.registered, _registrant(reference)
    words = [f"by {describe.code(run, registrant)}"] if registrant else []
    if moment and moment.user_frames:
        words.append(f"at {describe.short_line(run, moment.user_frames[0])}")
    if moment and moment.before_attach:
        words.append("before the attach")
    if reference.routine:
        words.insert(0, f"as {run.symbol_name(reference.routine) or describe.code(run, reference.routine)}")
    return (
        [Detail("started" if reference.kind == HolderKind.THREAD else "registered", ", ".join(words))] if words else []
    )


def holder_remedy(run: Run, reference: Reference) -> str:
    name = reference.library.name
    if reference.held:
        return deep_holders.remedy(run, reference, reference.held)
    if reference.variable:
        return f"Clear {variable_name(run, reference.variable)} before the unload"
    if reference.pool_item in POOL_REMEDIES:
        return POOL_REMEDIES[reference.pool_item]
    words: dict[str, str] = {
        HolderKind.KEY_DESTRUCTOR: f"Delete the key (pthread_key_delete) in a destructor of {name}",
        HolderKind.SIGNAL_HANDLER: f"Restore the previous handler of {_signal(run, reference)} before the unload",
        HolderKind.EXIT_HANDLER: f"Have {name} itself register the handler, with atexit, so that it runs at the unload",
        HolderKind.FORK_HANDLER: f"Have {name} itself register the handler, so that it is dropped at the unload",
        HolderKind.THREAD: "Stop and join the thread before the unload",
        HolderKind.FLS_CALLBACK: f"Free the slot (FlsFree) at DLL_PROCESS_DETACH of {name}",
        HolderKind.EXCEPTION_HANDLER: "Remove the handler (RemoveVectoredExceptionHandler) before the unload"
        if reference.holder
        else "Restore the previous filter (SetUnhandledExceptionFilter) before the unload",
        HolderKind.CONSOLE_HANDLER: "Remove the handler (SetConsoleCtrlHandler) before the unload",
    }
    return words.get(reference.kind, "Remove the reference before the unload")


def set_fix(finding: Finding, run: Run, remedy: str, library: Lifetime) -> None:
    """Adds the remedy that always works, and the run that tries it."""
    if library.failure:
        finding.fix = (
            f"{remedy}. Its load failed, so nothing can keep {library.name} loaded: have its DllMain undo what it did."
        )
        return
    means = PINNING.get(run.header.platform or "", "link it with -Wl,-z,nodelete")
    finding.fix = f"{remedy}, or keep {library.name} loaded ({means})."
    propose(finding, run, ExperimentKind.KEEP_LOADED, ["--keep-loaded", re.sub(r"[*?[]", r"[\g<0>]", library.name)])
