"""Words for a holder on the heap, in a thread-local variable or in a Python object, and for the way to it."""

from libtrace.events import FaultHolder, Held
from libtrace.findings import Detail
from libtrace.knowledge.demangling import brief, demangle, is_vtable
from libtrace.knowledge.processors import THREAD_LOCALS
from libtrace.model import Location, Reference, Run
from libtrace.vocabulary.records import Doubt, HolderKind, Use
from libtrace.wording import describe

OBJECT_NAMES = {
    "PyCapsule": "a capsule",
    "builtin_function_or_method": "a built-in function",
    "module": "a module",
}
DANGERS: dict[str, str] = {
    Use.VTABLE: "a virtual call on the object crashes, as does deleting it",
    Use.TYPE: "any use of the object crashes, as does freeing it, or a garbage collection that reaches it",
    Use.DEFINITION: "using the object crashes, and freeing it may crash too",
    Use.FOREIGN_FUNCTION: "a call of it crashes",
    Use.SLOT: "an instance crashes as it is used or freed",
    Use.OBJECT: "any use of the object that it points to crashes",
}
DOUBTS: dict[str, str] = {
    Doubt.UNREACHED: "no variable or object was found that leads to it, so it may be leaked or dead",
    Doubt.MAYBE_DATA: "its memory is in use, but the value may be plain data, or left from an earlier use",
    Doubt.NO_INSTANCE: "no instance of that type was found",
}


def _object_words(type_name: str) -> str:
    return OBJECT_NAMES.get(type_name) or f"a Python object of type {type_name}"


def _class_of(run: Run, target: Location, recorded: str | None) -> str | None:
    """A stripped library has no symbol for a vtable, but its type has a name."""
    if is_vtable(symbol := run.symbol_name(target)):
        return brief((symbol or "").removeprefix("vtable for "))
    return recorded and brief(demangle(f"_ZTS{recorded.lstrip('*')}").removeprefix("typeinfo name for "))


def _cxx_object_words(class_name: str | None) -> str:
    if not class_name:
        return "a C++ object"
    if class_name.startswith(("std::_Sp_counted_", "std::__1::__shared_ptr_")):
        return "the control block of a std::shared_ptr"
    return f"a C++ object of class {class_name.replace('(anonymous namespace)::', '')}"


def _variable_words(run: Run, place: Location, thread: int | None) -> str:
    owner = place.library.name if place.library else "a library"
    name = (run.symbol_name(place) or "").replace("[abi:cxx11]", "")  # g++ adds it where the type has a std::string
    if (place.offset or 0) < THREAD_LOCALS:
        return f"{name or describe.code(run, place)}, a global of {owner}"
    return f"{f'{name}, ' if name else ''}a thread-local variable of {owner} on thread {thread}"


def holder_words(run: Run, reference: Reference, held: Held) -> str:
    if reference.kind == HolderKind.THREAD_LOCAL and reference.root:
        return _variable_words(run, reference.root, held.thread)
    if held.use == Use.TYPE:
        return _object_words(held.class_name or run.symbol_name(reference.target) or "unknown")
    if held.use == Use.FOREIGN_FUNCTION:
        return "a cffi function" if "cffi" in (held.object_type or "") else "a ctypes function"
    if held.use == Use.SLOT:
        return f"the Python type {held.class_name}" if held.class_name else "a Python type"
    if held.object_type:
        return _object_words(held.object_type)
    if held.use == Use.VTABLE:
        return _cxx_object_words(_class_of(run, reference.target, held.class_name))
    if (run.symbol_name(reference.target) or "").startswith("std::_Function_handler<"):
        return "a std::function"
    return "an element of a std::vector" if held.in_vector else f"a heap block of {describe.size(held.size or 0)}"


def root_words(run: Run, reference: Reference, held: Held) -> str | None:
    if held.module:
        return f"{held.name}, a global of the module {held.module}"
    if held.function:
        return f"a variable of {held.function}{f', on the thread {held.thread_name}' if held.thread_name else ''}"
    is_holder = reference.kind == HolderKind.THREAD_LOCAL
    return _variable_words(run, reference.root, held.thread) if reference.root and not is_holder else None


def way_details(run: Run, reference: Reference, held: Held) -> list[Detail]:
    steps = [held.through and _object_words(held.through), root_words(run, reference, held)]
    return [Detail("held by", ", reached from ".join(filter(None, steps)))] if any(steps) else []


def remedy(run: Run, reference: Reference, held: Held) -> str:
    name = reference.library.name
    if reference.kind == HolderKind.THREAD_LOCAL:
        variable = reference.root and run.symbol_name(reference.root)
        return f"Clear {variable or 'that variable'} on every thread before the unload"
    if reference.kind == HolderKind.PYTHON_OBJECT or held.through:
        return f"Drop the objects that came from {name} before the unload"
    if held.use == Use.VTABLE:
        return f"Destroy every object that {name} created before the unload"
    return f"Remove what {name} has registered there before the unload"


def fault_holder_words(run: Run, holder: FaultHolder, target: Location) -> str:
    """For one that a register pointed to."""
    if not holder.address:
        return f"Python's own objects, which refer to {run.symbol_name(target) or 'an object there'}"
    if holder.is_type:
        what = _object_words(run.symbol_name(target) or "unknown")
    elif holder.object_type:
        what = _object_words(holder.object_type)
    elif name := _class_of(run, target, None):
        what = _cxx_object_words(name)
    else:
        what = "a block on the heap"
    return f"{what}, at {holder.address:#x}"
