"""use-after-unload: code ran in a library, or data was read from it, after its unload."""

from collections.abc import Iterator

import msgspec

from libtrace.findings import Detail, Finding
from libtrace.model import Crash, Lifetime, Location, Process, Run
from libtrace.rules import describe
from libtrace.rules.faults import add_fault

ACCESS_LABELS = {"call": "called", "return": "returned", "execute": "ran", "read": "read", "write": "wrote"}


def use_after_unload(run: Run) -> Iterator[Finding]:
    for process in run.processes:
        fatal = process.fatal_crash
        for crash in process.crashes:
            # A collector may probe any address and survive it, but nothing jumps into a hole on purpose.
            if (crash is fatal or crash.fault.access == "execute") and (library := _blamed_library(run, crash)):
                yield _finding(run, process, crash, library, survived=fatal is None)


def _starts_function(run: Run, address: int, library: Lifetime) -> bool:
    symbol = run.symbol(Location(address, library))
    return symbol is not None and symbol.function_start


def _blamed_library(run: Run, crash: Crash) -> Lifetime | None:
    fault = crash.fault
    if fault.address is None or fault.stack_exhausted or not crash.former_owners:
        return None
    # Other memory may have been there since, or be there now. A jump to the very start of a function is no chance.
    if fault.access == "execute":
        for owner in crash.former_owners:
            if owner.library and _starts_function(run, fault.address, owner.library):
                return owner.library
    if fault.access == "execute" and fault.returned:
        return next((owner.library for owner in crash.former_owners if owner.library), None)
    return crash.former_owners[0].library if fault.unmapped else None


def _access(run: Run, crash: Crash, target: Location) -> str:
    if crash.fault.access != "execute":
        return crash.fault.access or "read"
    symbol = run.symbol(target)
    if symbol and symbol.function_start:
        return "call"
    return "return" if crash.fault.returned else "execute"


def _caller(crash: Crash, access: str) -> Location | None:
    """Only a call leaves its caller on the stack; other code in the library took its unwind tables with it."""
    moment = crash.moment
    if access in ("return", "execute"):
        return None
    frames = moment.native[1:] if access == "call" else moment.native
    if moment.handler and moment.handler_depth == 1 and access == "call":
        is_the_handler = moment.handler.function.address == crash.fault.address
        return frames[0] if is_the_handler else moment.handler.function  # it left by a tail call
    if access != "call":  # strlen only reads what its caller gave it
        frames = tuple(frame for frame in frames if not frame.is_system) or frames
    return frames[0] if frames else None


def _message(name: str, access: str, caller: Location | None, crash: Crash) -> str:
    if access == "return":
        return f"a thread returned into {name} after it was unloaded"
    if access == "execute":
        return f"a thread was running in {name} when it was unloaded"
    if access == "call" and crash.entered_by_signal:
        return f"a signal was delivered to a handler in {name} after it was unloaded"
    who = caller.library.name if caller and caller.library else "the program"
    if caller and describe.is_bridge(caller) and crash.moment.python:
        who = "Python code"
    verb = {"call": "called into", "read": "read data of", "write": "wrote to data of"}.get(access, "used")
    return f"{who} {verb} {name} after it was unloaded"


def _fix(run: Run, library: Lifetime, target: Location, access: str, caller: Location | None, crash: Crash) -> str:
    keep = f"keep {library.name} loaded (open it with RTLD_NODELETE, or link it with -z nodelete)"
    handler = crash.moment.handler
    if access in ("return", "execute"):
        return f"Stop and join the threads that run in {library.name} before the unload, or {keep}."
    if handler and handler.function.address == target.address:
        return f"A handler given to {handler.kind} cannot be taken back: register it with atexit, or {keep}."
    if handler and library.unload and library.unload.handler:
        first, second = (describe.code(run, moment.function) for moment in (library.unload.handler, handler))
        return f"{first} unloads the library before {second} is done with it. Change their order, or {keep}."
    if caller and describe.is_bridge(caller):
        return f"Use nothing that came from {library.name} after closing it, or {keep}."
    if (describe.symbol_name(run, target) or "").startswith("vtable for "):
        return f"Destroy every object that {library.name} created before the unload, or {keep}."
    if caller and describe.is_interpreter(caller) and access != "call":
        return f"Python still has an object or type that lives in {library.name}: do not unload it, or {keep}."
    if caller and caller.is_system:
        return f"Have {library.name} take back its callbacks (signal handlers, thread keys) as it unloads, or {keep}."
    return f"Clear the pointers into {library.name} before the unload, or {keep}."


def _other_occupants(run: Run, crash: Crash, library: Lifetime, address: int) -> Iterator[Detail]:
    if crash.target and crash.target.library:
        yield Detail("since then", f"{crash.target.library.name} has taken over the address")
    for owner in crash.former_owners:
        if owner.library and owner.library.path != library.path:
            place = describe.exact_place(run, Location(address, owner.library))
            yield Detail("or", f"{place}, which was also unloaded from this address")
    for other in crash.image.lifetimes:
        if other.path == library.path and other.unload_time is None and other.load_time > library.load_time:
            again = describe.short_site(run, other.load) if other.load else None
            yield Detail("since then", f"loaded again at {again}, at another address; the pointer is into the old copy")


def _finding(run: Run, process: Process, crash: Crash, library: Lifetime, *, survived: bool) -> Finding:
    target = Location(crash.fault.address or 0, library)
    access = _access(run, crash, target)
    caller = _caller(crash, access)
    details = [Detail(ACCESS_LABELS.get(access, access), describe.exact_place(run, target))]
    if caller and describe.is_bridge(caller) and crash.moment.python:
        details.append(Detail("from", f"{describe.short_line(run, crash.moment.python[0])}, through a foreign call"))
    elif access == "call" and crash.entered_by_signal:
        details.append(Detail("from", "the kernel, as the handler of a signal"))
    elif caller:
        details.append(Detail("from", describe.code(run, caller)))
    details += _other_occupants(run, crash, library, target.address)
    finding = Finding(
        rule="use-after-unload",
        severity="error",
        message=_message(library.name, access, caller, crash),
        fix=_fix(run, library, target, access, caller, crash),
        library=library.name,
        path=library.path,
        symbol=describe.symbol_name(run, target),
        offset=target.offset,
        load_site=describe.site(run, library.load),
        unload_site=describe.site(run, library.unload),
        access=access,
        caller=describe.native_frame(run, caller) if caller else None,
        details=details,
        history=describe.lifetime_steps(run, library, process.pid),
    )
    add_fault(finding, run, process, crash, event="faulted" if survived else "crashed")
    if crash.fault.access == "execute":
        finding.native_stack = [describe.native_frame(run, target), *(finding.native_stack[1:] if caller else [])]
    if finding.handler and finding.handler.address == target.address:
        finding.handler = msgspec.structs.replace(finding.handler, symbol=finding.symbol)
    return finding
