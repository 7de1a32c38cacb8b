"""Why a library stayed after its close, and how to let it go."""

from typing import NamedTuple

from libtrace.knowledge.demangling import brief
from libtrace.model import Moment, Run
from libtrace.model.handles import ThreadDestructor
from libtrace.model.stays import Stay
from libtrace.vocabulary.verdicts import Cause
from libtrace.wording import describe
from libtrace.wording.grammar import counted, first_few

SITES_SHOWN = 3


class Reason(NamedTuple):
    brief: str  # follows "as", for one library or many
    full: str
    fix: str | None


def _site(run: Run, moment: Moment) -> str:
    return describe.own_line(run, moment) or describe.short_site(run, moment) or "an unknown place"


def _thread(destructor: ThreadDestructor) -> str:
    if destructor.is_inherited:
        return "a thread of the process that this one was forked from"
    if destructor.is_main:
        return "the main thread"
    return f"thread {destructor.thread}" + (f" ({destructor.thread_name})" if destructor.thread_name else "")


def _pending(run: Run, destructor: ThreadDestructor) -> Reason:
    name = run.symbol_name(destructor.function)
    function = brief(name) if name else describe.code(run, destructor.function)
    return Reason(
        "the destructor of a thread_local had yet to run",
        f"until {_thread(destructor)} ends, which is when {function} destroys its thread_local object",
        "Call the library only on threads that end before its close, or give its thread_local objects no destructor.",
    )


def _pinned(run: Run, stay: Stay) -> Reason:
    if stay.pin:
        full = f"it was opened with RTLD_NODELETE at {_site(run, stay.pin.moment)}"
        return Reason("RTLD_NODELETE was given", full, "If it is safe to unload, open it without RTLD_NODELETE.")
    fix = "If it is safe to unload, link it without -Wl,-z,nodelete."
    return Reason("the file is marked NODELETE", "it is linked with -z nodelete", fix)


def _open(run: Run, stay: Stay) -> Reason:
    """Every open gives the same handle, so nothing shows which of them was closed."""
    opens = sorted((*stay.opens, stay.closing.closed), key=lambda each: each.moment.time)
    sites = list(dict.fromkeys(_site(run, each.moment) for each in opens))
    where = f"it was opened at {first_few(sites, SITES_SHOWN)}"
    return Reason(
        "there were more opens than closes",
        f"{counted(stay.open_count, 'open')} had no close; {where}",
        "Close it once for each open. ctypes never closes a library by itself.",
    )


def _needed(run: Run, stay: Stay) -> Reason:
    user = stay.needer or stay.binder
    name = user.name if user else "another library"
    loaded = f", loaded at {_site(run, user.load)}," if user and user.load else ""
    if stay.needer:
        how = "imports from it" if run.is_windows else "lists it as a dependency (DT_NEEDED)"
        return Reason(f"{name} needs it", f"{name}{loaded} {how}", f"Close {name} too.")
    full = f"{name}{loaded} is bound to its symbol {brief(stay.facts.bound_symbol or '?')}"
    if user and user.load is stay.library.load:
        fix = "Hide its symbols with a version script, or load that dependency first."
    else:
        fix = f"Close {name} too. If it was not meant to use that symbol, open {stay.library.name} without RTLD_GLOBAL."
    return Reason(f"{name} needs it", full, fix)


def reason_for(run: Run, stay: Stay, cause: Cause | None) -> Reason:
    match cause:
        case Cause.NODELETE:
            return _pinned(run, stay)
        case Cause.STILL_OPEN:
            return _open(run, stay)
        case Cause.THREAD_LOCAL_DESTRUCTOR if stay.closing.destructor:
            return _pending(run, stay.closing.destructor)
        case Cause.NEEDED:
            return _needed(run, stay)
        case Cause.UNIQUE_SYMBOL:
            return Reason(
                "glibc never unloads a library that supplies a unique symbol",
                f"it was the first to supply {brief(stay.facts.unique_symbol or '?')}, an STB_GNU_UNIQUE symbol",
                "Compile it with -fno-gnu-unique, or hide its symbols with a version script.",
            )
    guess = "GetModuleHandleEx may have pinned it" if run.is_windows else "a dlsym with RTLD_DEFAULT can pin a library"
    return Reason("", f"the trace does not show why; {guess}", None)
