"""use-after-unload: code ran in a library, or data was read from it, after its unload."""

from collections.abc import Iterator

import msgspec

from libtrace.findings import Detail, Finding, Holder, Step
from libtrace.knowledge.demangling import is_vtable
from libtrace.model import Location, Process, Reference, Run
from libtrace.model.stale_uses import StaleUse, stale_uses, unseen_stale_thread
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import Access, HolderKind
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import deep_holders, describe, holders
from libtrace.wording.faults import add_fault, caller_detail, caller_to_name
from libtrace.wording.fields import new_finding, set_unloaded_place

ACCESS_LABELS = {
    Access.CALL: "called",
    Access.RETURN: "returned",
    Access.EXECUTE: "ran",
    Access.READ: "read",
    Access.WRITE: "wrote",
}
HOLDERS_NAMED = 3
MOMENTS_AFTER_UNLOAD = 50_000_000  # nanoseconds


def use_after_unload(run: Run) -> Iterator[Verdict]:
    for use in stale_uses(run):
        yield Verdict(_seen(run, use), use.crash)
    for process in run.processes:
        if thread := unseen_stale_thread(process):
            yield Verdict(_inferred(run, process, thread), process)


def _is_signal_delivery(use: StaleUse) -> bool:
    by_global = use.reference is not None and use.reference.kind == HolderKind.GLOBAL  # a live handler's tail call
    return use.access == Access.CALL and use.crash.entered_by_signal and not by_global


def _message(use: StaleUse) -> str:
    name = use.library.name
    if use.was_unloaded_under_itself:
        return f"a call returned into {name}, which had been unloaded from inside that call"
    if use.access == Access.RETURN:
        return f"a thread returned into {name} after it was unloaded"
    if use.access == Access.EXECUTE:
        return f"a thread was running in {name} when it was unloaded"
    if _is_signal_delivery(use):
        return f"a signal was delivered to a handler in {name} after it was unloaded"
    who = use.caller.library.name if use.caller and use.caller.library else "the program"
    verb = {Access.CALL: "called into", Access.READ: "read data of", Access.WRITE: "wrote to data of"}.get(
        use.access, "used"
    )
    return f"{'Python code' if use.is_from_python else who} {verb} {name} after it was unloaded"


def _raced_the_unload(use: StaleUse) -> bool:
    """A loop that is a whole function faults at its first byte, just as a call of it does."""
    unload, moment = use.library.unload, use.crash.moment
    if unload is None or use.is_from_python or unload.pid != moment.pid:
        return False
    return unload.thread != moment.thread and moment.time - unload.time < MOMENTS_AFTER_UNLOAD


def _remedy(run: Run, use: StaleUse) -> str:
    name, handler = use.library.name, use.crash.moment.handler
    unloader = use.library.unload.handler if use.library.unload else None
    if handler and unloader and handler is not unloader and not handler.function.is_at(use.target):
        first, second = (describe.code(run, each.function) for each in (unloader, handler))
        return f"{first} unloads the library before {second} is done with it. Change their order"
    if len(use.references) > 1 and use.references[0].variable:
        return "Clear those variables before the unload"
    if use.reference:
        return holders.holder_remedy(run, use.reference)
    if _is_signal_delivery(use):
        return "Restore the signal's previous handler before the unload"
    if use.was_unloaded_under_itself:
        return f"Unload {name} only after its call has returned"
    is_of_object = is_vtable(run.symbol_name(use.target))  # which has outlived the library, whichever thread used it
    # On Windows the audit sees the threads that are running too.
    is_race = _raced_the_unload(use) and not run.is_windows and not is_of_object
    if use.access in (Access.RETURN, Access.EXECUTE) or is_race:
        return f"Stop and join the threads that run in {name} before the unload"
    if use.is_from_python:
        return f"Use nothing that came from {name} after closing it"
    if is_of_object:
        return f"Destroy every object that {name} created before the unload"
    if use.caller and use.caller.is_interpreter and use.access != Access.CALL:
        return f"Python still has an object or type that lives in {name}. Do not close it"
    return f"Clear the pointers into {name} before the unload"


def _other_candidates(run: Run, use: StaleUse) -> Iterator[Detail]:
    """Only a pointer that the audit found tells which of an address's owners was meant."""
    if use.reference or use.is_inferred:
        return
    for owner in use.crash.former_owners:
        if owner.library and owner.library.path != use.library.path:
            place = describe.exact_place(run, Location(use.target.address, owner.library))
            yield Detail("or", f"{place}, which was also unloaded from this address")
    if use.crash.has_forgotten_owners:
        yield Detail("or", "an earlier owner of this address, whose records were given up past the size limit")


def _other_occupants(run: Run, use: StaleUse) -> Iterator[Detail]:
    crash, library = use.crash, use.library
    now = crash.image.space.locate(use.target.address or 0) if use.is_inferred else crash.target
    if now and now.library:
        yield Detail("since then", f"{now.library.name} has taken over the address")
    yield from _other_candidates(run, use)
    for other in crash.image.lifetimes:
        is_later_copy = other.path == library.path and library.load_time < other.load_time < crash.fault.t
        if is_later_copy and other.unload_time is None and other.load:
            again = describe.short_site(run, other.load)
            yield Detail("since then", f"loaded again at {again}, at another address; the pointer is into the old copy")


def _named_caller(run: Run, use: StaleUse) -> Location | None:
    return None if use.is_from_python or _is_signal_delivery(use) else caller_to_name(run, use.crash, use.caller)


def _details(run: Run, use: StaleUse) -> Iterator[Detail]:
    yield Detail(ACCESS_LABELS.get(use.access, use.access), describe.exact_place(run, use.target))
    if use.is_from_python:
        yield Detail("from", f"{describe.short_line(run, use.crash.moment.python[0])}, through a foreign call")
    elif _is_signal_delivery(use):
        interrupted = describe.code(run, use.crash.moment.native[2])
        yield Detail("from", f"the kernel, which interrupted {interrupted} to deliver the signal")
    elif caller := _named_caller(run, use):
        yield caller_detail(run, use.crash, caller)
    if use.reference and use.reference.kind != HolderKind.THREAD:
        kept = "kept in" if use.reference.variable or use.reference.held else "kept as"
        places = list(dict.fromkeys(holders.holder_words(run, reference) for reference in use.references))
        more = f"; or {len(places) - HOLDERS_NAMED} more" if len(places) > HOLDERS_NAMED else ""
        yield Detail("pointer", f"{kept} {'; or '.join(places[:HOLDERS_NAMED])}{more}")
    if use.in_register and not use.reference:
        place = Location(use.in_register.target, use.library)
        yield Detail("pointer", f"kept in {deep_holders.fault_holder_words(run, use.in_register, place)}")
    if use.is_inferred:
        yield Detail("inferred", "the thread was using that object, and read the other data that is now at its address")
    if use.reference and use.reference.kind != HolderKind.EXIT_HANDLER:  # a running handler's own line says that
        yield from holders.registration_details(run, use.reference)
    yield from _other_occupants(run, use)


def _holder(run: Run, use: StaleUse) -> Holder | None:
    if use.reference:
        return holders.holder(run, use.reference)
    if (held := use.in_register) and use.access not in (Access.RETURN, Access.EXECUTE):
        return Holder(kind=(HolderKind.PYTHON_OBJECT if held.is_type or held.object_type else HolderKind.HEAP).value)
    if use.access in (Access.RETURN, Access.EXECUTE):
        return Holder(kind=HolderKind.THREAD.value)
    return Holder(kind=HolderKind.SIGNAL_HANDLER.value) if _is_signal_delivery(use) else None


def _event(use: StaleUse) -> str:
    return "crashed" if use.process.fatal_crash and not use.crash.swallower else "faulted"


def _seen(run: Run, use: StaleUse) -> Finding:
    finding = new_finding(run, use.process, Rule.USE_AFTER_UNLOAD, "error", _message(use))
    set_unloaded_place(finding, run, use.process, use.target)
    holders.set_fix(finding, run, _remedy(run, use), use.library)
    if any(_other_candidates(run, use)):
        finding.fix = f'{finding.fix} If the pointer came from an owner under "or", do so for that one.'
    finding.holder = _holder(run, use)
    finding.access = use.access.value
    finding.caller = describe.native_frame(run, use.caller) if use.caller else None
    finding.details = list(_details(run, use))
    add_fault(finding, run, use.process, use.crash, event=_event(use), named_caller=_named_caller(run, use))
    finding.cause = Cause.ADDRESS_REUSED if use.is_inferred else None
    if use.crash.fault.access == Access.EXECUTE and not use.is_inferred:
        finding.native_stack = [
            describe.native_frame(run, use.target),
            *(finding.native_stack[1:] if use.caller else []),
        ]
    if finding.handler and finding.handler.address is not None and finding.handler.address == use.target.address:
        finding.handler = msgspec.structs.replace(finding.handler, symbol=finding.symbol)
    return finding


def _inferred(run: Run, process: Process, thread: Reference) -> Finding:
    message = f"a thread was still in {thread.library.name} when it was unloaded, and SIGSEGV followed"
    finding = new_finding(run, process, Rule.USE_AFTER_UNLOAD, "error", message)
    set_unloaded_place(finding, run, process, thread.target)
    holders.set_fix(finding, run, holders.holder_remedy(run, thread), thread.library)
    finding.holder = holders.holder(run, thread)
    finding.cause = Cause.INFERRED
    finding.signal = process.signal
    finding.time = describe.time_of(run, process.end_time)
    finding.details = [
        Detail("thread", f"{thread.holder}, in {describe.exact_place(run, thread.target)}"),
        *holders.registration_details(run, thread),
        Detail("inferred", "the fault itself was not recorded, as this thread had SIGSEGV blocked"),
    ]
    finding.history.append(Step(time=finding.time, event="crashed", where="an unknown place"))
    return finding
