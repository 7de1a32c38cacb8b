"""One failure has one finding: this drops the observations that only follow from another."""

import dataclasses

from libtrace.knowledge.cuda import STICKY
from libtrace.knowledge.loader_messages import symptom_of_code, symptom_of_message
from libtrace.knowledge.messages import MESSAGES, fixed_text
from libtrace.knowledge.messages.row import Weight
from libtrace.logs.observations import CudaError, FailedLoad, Fault, Message, Observation, RuntimeCopies
from libtrace.logs.tracebacks import line_at
from libtrace.vocabulary.verdicts import Cause, Rule

NEAR = 1500  # characters
MOST_LINES_BETWEEN = 5
SHORTEST_CUT_PATH = 10


def _fill(first: Observation, later: Observation) -> None:
    for field in dataclasses.fields(first):
        if not getattr(first, field.name) and field.name != "position":
            setattr(first, field.name, getattr(later, field.name))


def first_errors(errors: list[CudaError]) -> list[CudaError]:
    """One for each code. After a sticky error, every other is an echo."""
    kept: dict[int, CudaError] = {}
    for error in sorted(errors, key=lambda each: each.position):
        sticky = next((each for each in kept.values() if each.code in STICKY), None)
        if first := kept.get(error.code, sticky):
            first.count += 1
            first.texts |= error.texts
            if first.code == error.code:
                first.source = error.source if error.report and not first.report else first.source
                _fill(first, error)
        else:
            kept[error.code] = error
    is_explained = any(each.code in STICKY for each in kept.values())
    return [each for each in kept.values() if each.code or each.report or not is_explained]


def _weight(seen: Observation) -> Weight:
    if isinstance(seen, Fault) and (seen.signal or seen.code or seen.native or seen.python):
        return Weight.CAUSE
    if isinstance(seen, CudaError) and not seen.code and not seen.report:
        return Weight.SYMPTOM
    return seen.told[0].row.weight if seen.told else Weight.CAUSE


def _is_within(text: str, seen: Observation, message: Message) -> bool:
    """A loader's or CUDA's words may be a part of a known message that says more."""
    told = message.told[0]
    start, end = text.rfind("\n", 0, told.start) + 1, text.find("\n", told.end)
    if isinstance(seen, FailedLoad) and (words := seen.message[:40]) and words in told.parties.get("reason", ""):
        return True
    is_on_its_line = start <= seen.position <= (end if end >= 0 else len(text))
    is_on_a_repeat = any(
        fixed_text(each) in line_at(text, seen.position) for each in told.row.patterns if len(fixed_text(each)) > 12
    )
    return (is_on_its_line or is_on_a_repeat) and told.row.weight is not Weight.SYMPTOM


def _is_absent(failed: FailedLoad) -> bool:
    return (
        symptom_of_code(failed.code) if failed.code else symptom_of_message(failed.message)
    ).cause is Cause.NOT_FOUND


def _is_cut_copy(path: str, whole: str) -> bool:
    return len(path) > SHORTEST_CUT_PATH and path != whole and whole.startswith(path)


def _explains(text: str, cause: Observation, seen: Observation) -> bool:
    match cause, seen:
        case RuntimeCopies(), Fault():
            return cause.fault is seen
        case CudaError(), Fault() if seen.signal == "SIGABRT":
            said = " ".join(each.parties.get("said", "") for each in seen.told if each.row.weight is Weight.CAUSE)
            is_related = not said or "cuda" in said.lower() or 0 < seen.position - cause.position < NEAR
            return cause.code in STICKY or (cause.is_serious and is_related)
        case Message(), Fault() if cause.is_serious:
            follows = cause.told[0].row.signal
            is_unnamed = not (seen.signal or seen.code) and cause.told[0].row.weight is Weight.CAUSE
            if follows:
                return seen.signal == follows or is_unnamed
            has_own_words = seen.last_words and seen.last_words not in line_at(text, cause.position)
            is_apart = has_own_words and text.count("\n", cause.position, seen.position) > MOST_LINES_BETWEEN
            return seen.signal != "SIGKILL" and not is_apart
        case FailedLoad(), Fault() if cause.code and cause.code == seen.code:  # its initializer crashed
            return True
        case FailedLoad(), Fault() if cause.is_serious and abs(seen.position - cause.position) < NEAR:
            causes = (each for each in seen.told if each.row.weight is not Weight.NOTICE)
            return seen.signal == "SIGABRT" and all(each.start <= cause.position <= each.end for each in causes)
        case Message(), FailedLoad() if cause.format == "MKL" and "libmkl_" in seen.name:  # each one that it tried
            return True
        case Message(), Message() if cause.format == "MKL" and seen.told[0].parties.get("symbol", "").startswith(
            "mkl_"
        ):
            return True
        case Message(), FailedLoad() if cause.format == "torchcodec" and seen.message.startswith(("libav", "libsw")):
            return True  # it tries each version of FFmpeg
        case Message(), CudaError() if cause.format == "NVIDIA's driver" and seen.code not in STICKY:
            return _weight(cause) is Weight.CAUSE or _is_within(text, seen, cause)
        case Message(), FailedLoad() | CudaError():
            return _is_within(text, seen, cause)
        case FailedLoad(), FailedLoad() if _is_cut_copy(seen.name, cause.name):
            return True
        case FailedLoad(), FailedLoad() if cause.python and cause.python == seen.python:  # it has tried several names
            return (_is_absent(cause), cause.position) < (_is_absent(seen), seen.position)
        case Message(), Message() if cause.is_serious and cause.format == seen.format:
            return (
                MESSAGES.index(cause.told[0].row) < MESSAGES.index(seen.told[0].row) and _weight(cause) is Weight.CAUSE
            )
        case Message(), RuntimeCopies():
            return cause.told[0].row.rule is Rule.DUPLICATE_RUNTIME
    return False


def _distinct(found: list[Observation]) -> list[Observation]:
    """Of the messages for one rule and cause, the table's first stands for all, and is an error if any is."""
    firsts: dict[object, Observation] = {}
    for each in found:
        key = (each.told[0].row.rule, each.told[0].row.cause) if isinstance(each, Message) else id(each)
        first = firsts.setdefault(key, each)
        first.is_serious |= each.is_serious
        first.python = first.python or each.python
    return list(firsts.values())


def standing(text: str, found: list[Observation]) -> list[Observation]:
    """`found` has the messages by their weight, and then in the order of their table."""
    kept = []
    for each in (found := _distinct(found)):
        cause = next((other for other in found if _explains(text, other, each)), None)
        if cause is None:
            kept.append(each)
        elif isinstance(each, Fault):
            cause.python, cause.native = cause.python or each.python, cause.native or each.native
    serious = [each for each in kept if each.is_serious]
    causes = [each for each in serious if _weight(each) is not Weight.SYMPTOM] or serious[:1]
    notes = [each for each in kept if not each.is_serious]
    return [*causes, *(each for each in notes if len(kept) == 1 or not (each.told and each.told[0].row.is_catch_all))]
