"""`explain`: runs the rules on a pasted log, and keeps what it shows apart from what is only likely."""

import re

from libtrace.explanation import known
from libtrace.explanation.advice import next_command
from libtrace.explanation.gpu_leads import add_gpu_leads
from libtrace.explanation.leads import add_copies_lead, add_exceptions_lead, add_leads, add_pythons_side
from libtrace.findings import SEVERITIES, Detail, Explained, Finding, Report
from libtrace.knowledge.demangling import demangle
from libtrace.logs import Log, read_log
from libtrace.logs.observations import CudaError, Fault, Message, Observation, RuntimeCopies, Wait
from libtrace.logs.replay import replay
from libtrace.model import Moment, Run
from libtrace.rules import verdicts
from libtrace.rules.verdict import most_specific, plain
from libtrace.vocabulary.verdicts import Diagnosis, Rule
from libtrace.wording.known_messages import details_of
from libtrace.wording.logs import whereabouts

MOST_OBSERVATIONS = 50
_CAN_CRASH = (Rule.DUPLICATE_RUNTIME, Rule.SHADOWED_LIBRARY, Rule.FORK_AFTER_THREADS)
FINDING_THE_CORE = (
    "The log says that a core was dumped, and `libtrace explain CORE` tells more from that. On the machine where it "
    "crashed, /proc/sys/kernel/core_pattern says where it went: a plain name is in the program's working folder; with "
    "systemd, `coredumpctl dump -o core` fetches the latest; on Ubuntu, look in /var/lib/apport/coredump."
)


def _by_rules(run: Run) -> Finding | None:
    return min(most_specific(verdicts(run)), key=lambda each: SEVERITIES.index(each.severity), default=None)


def _of_fault(run: Run, moment: Moment, fault: Fault) -> Finding | None:
    if fault.signal == "SIGKILL":
        return known.of_kill(run, fault)
    if (finding := _by_rules(run)) is None:
        return None
    mention = fault.telling_message
    if finding.rule == Rule.CRASH and not finding.diagnosis and not (mention and mention.row.message):
        add_leads(finding, fault, moment)
    elif finding.rule == Rule.BLAS_CRASH and finding.signal == "SIGILL":
        finding.likely.append("It chose code for a processor that this one is not, or has a fault in that choice.")
        finding.fix = (
            f"Install another version of {finding.package or 'it'}. With OpenBLAS, OPENBLAS_CORETYPE names the "
            "processor, such as ARMV8 or Nehalem."
        )
    elif not fault.native:
        add_pythons_side(finding, fault)
    if finding.rule == Rule.CRASH and mention:
        known.add_message(finding, fault, mention)
    if finding.diagnosis == Diagnosis.UNCAUGHT_EXCEPTION and not mention:
        add_exceptions_lead(finding)
    add_copies_lead(finding, fault)
    blamed = (
        each.source
        for each in fault.native
        if each.symbol and demangle(each.symbol) in (finding.symbol, finding.library)
    )
    finding.details += [Detail("at", source) for source in [next(blamed, None)] if source]
    if fault.during and not fault.python:
        finding.details.append(Detail("during", fault.during))
    if fault.extensions and not (fault.native or finding.package):
        finding.details.append(Detail("loaded", f"extension modules of {', '.join(fault.extensions)}"))
    if fault.lacks_innermost:
        finding.message = re.sub(r"^(\S+|a crash(?: or a hang)?) in (?!a call)", r"\1 in or under ", finding.message)
    labels = {each.label for each in finding.details}
    finding.details += [each for each in details_of(filter(None, [mention, *fault.told])) if each.label not in labels]
    return finding


def _point_to_notes(findings: list[Finding], first: Observation) -> None:
    if not isinstance(first, Fault) or first.signal == "SIGKILL":
        return
    is_bare = not (first.native or first.telling_message)
    if first.follows_a_complaint or (is_bare and any(each.rule in _CAN_CRASH for each in findings[1:])):
        findings[0].likely.append("An earlier line of the log may show the cause. It is the note below.")


def _finding(log: Log, observation: Observation) -> Finding | None:
    run, moment = replay(observation, log.gpus)
    finding: Finding | None
    match observation:
        case Fault():
            finding = _of_fault(run, moment, observation)
        case Message():
            finding = known.of_message(run, moment, observation)
        case RuntimeCopies():
            finding = known.of_copies(run, moment, observation)
        case Wait():
            finding = known.of_wait(run, moment)
        case _:
            finding = _by_rules(run)
    if finding is None:
        return None
    shown = {each.text for each in finding.details}
    finding.details += [each for each in whereabouts(run, moment, observation.unreliable) if each.text not in shown]
    if isinstance(observation, CudaError):
        add_gpu_leads(finding, observation, run.processes[0].cuda.failures[0])
    if finding.rule == Rule.LOAD_FAILURE and log.two_pythons:
        known.add_two_pythons(finding, *log.two_pythons)
    finding.likely = [*observation.likely, *finding.likely]
    return plain(finding)


def explain_log(path: str, content: bytes) -> Report:
    log = read_log(content)
    found = ((_finding(log, observation), observation) for observation in log.observations[:MOST_OBSERVATIONS])
    distinct: dict[object, tuple[Finding, Observation]] = {}
    for finding, observation in sorted(found, key=lambda pair: not pair[1].is_serious):
        if finding:
            distinct.setdefault((finding.rule, finding.message), (finding, observation))
    pairs = sorted(distinct.values(), key=lambda pair: SEVERITIES.index(pair[0].severity))
    if pairs:
        _point_to_notes([each for each, _ in pairs], pairs[0][1])
    explained = Explained(
        path=path,
        formats=log.formats,
        next_command=next_command(*pairs[0], log) if pairs else None,
        remarks=[FINDING_THE_CORE] if log.tells_of_core and not (pairs and isinstance(pairs[0][1], Message)) else [],
    )
    return Report(complete=True, processes=[], findings=[each for each, _ in pairs], runs=[], explained=explained)
