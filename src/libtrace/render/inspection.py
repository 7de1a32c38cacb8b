"""What `inspect` prints."""

import collections
from collections.abc import Iterator

from libtrace.findings import FileRuntime, Inspected, LibraryFile, Report
from libtrace.inspection.kinds import Relation, SourceKind
from libtrace.inspection.runtimes import distinct_runtimes, title
from libtrace.knowledge.cuda import target_order
from libtrace.render import words
from libtrace.render.text import Style, finding_lines, wrapped_row
from libtrace.vocabulary.records import RuntimeKind
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording.grammar import counted

NO_PACKAGE = "(of no package)"
HOW = {
    Relation.IS: "this file is the runtime itself",
    Relation.LINKED_IN: "linked into {}",
    Relation.BUNDLED: "bundled as {}",
    Relation.LINKED: "linked to {}",
}


def _runtime_rows(runtimes: list[FileRuntime], style: Style) -> Iterator[str]:
    for kind, label in ((RuntimeKind.BLAS, "BLAS"), (RuntimeKind.OPENMP, "OpenMP")):
        for runtime in (runtime for runtime in runtimes if runtime.kind == kind):
            name = " ".join(filter(None, (title(runtime), runtime.version)))
            yield from wrapped_row(label, f"{name}: {HOW[Relation(runtime.how)].format(runtime.library)}", style)


def _unload_words(file: LibraryFile) -> str:
    if not file.can_unload:
        return f"never: {file.stays_because}"
    return f"possible, but {file.stays_because}" if file.stays_because else "possible"


def _file(file: LibraryFile, heading: str, style: Style) -> Iterator[str]:
    kind = "program" if file.is_program else "library"
    yield words.printable(f"{heading}: {file.format} {kind} for {' and '.join(file.architectures)}")
    if file.own_name and file.own_name != file.path.rpartition("/")[2]:
        yield from wrapped_row("name", file.own_name, style)
    yield from wrapped_row("needs", ", ".join(file.dependencies) or "nothing", style)
    yield from wrapped_row("searches", ", ".join(file.search_paths), style)
    yield from _runtime_rows(file.runtimes, style)
    yield from wrapped_row("GPU", ", ".join(file.gpu_targets), style)
    yield from wrapped_row("unload", _unload_words(file), style)


def _overview(source: Inspected, style: Style) -> Iterator[str]:
    kinds = collections.Counter((file.format, " and ".join(file.architectures)) for file in source.files)
    counts = ", ".join(f"{counted(count, f'{form} file')} for {cpus}" for (form, cpus), count in kinds.most_common())
    yield words.printable(f"{source.path}: {counts or 'no native library'}")
    yield from _runtime_rows(source.runtimes, style)
    if source.files and not source.runtimes:
        yield from wrapped_row("runtimes", "no BLAS and no OpenMP", style)
    targets = sorted({target for file in source.files for target in file.gpu_targets}, key=target_order)
    yield from wrapped_row("GPU", ", ".join(targets), style)
    for path, reason in source.unreadable.items():
        yield from wrapped_row("unread", f"{path}: {reason}", style)


def _by_package(source: Inspected) -> dict[str, list[LibraryFile]]:
    """Empty unless it has several."""
    groups: dict[str, list[LibraryFile]] = {}
    for file in source.files:
        name = " ".join(filter(None, (file.package, file.package_version))) or NO_PACKAGE
        groups.setdefault(name, []).append(file)
    return dict(sorted(groups.items())) if len(groups.keys() - {NO_PACKAGE}) > 1 else {}


def _packages(source: Inspected, style: Style) -> Iterator[str]:
    groups = _by_package(source)
    yield words.printable(
        f"{source.path}: {counted(len(source.files), 'native file')} in {counted(len(groups), 'package')}"
    )
    for path, reason in source.unreadable.items():
        yield from wrapped_row("unread", f"{path}: {reason}", style)
    yield ""
    for name, files in groups.items():
        yield words.printable(f"{name}: {counted(len(files), 'file')}")
        yield from _runtime_rows(distinct_runtimes(files, is_one_file=False), style)
        targets = sorted({target for file in files for target in file.gpu_targets}, key=target_order)
        yield from wrapped_row("GPU", ", ".join(targets), style)
    yield from ("", "For each file, inspect one package's folder, or add --format json.")


def render_inspection(report: Report, style: Style) -> str:
    """The files of wheels and folders come first, so that what they add up to stays on the screen."""
    containers = [source for source in report.inspected if source.kind != SourceKind.FILE and not _by_package(source)]
    blocks = [_file(file, file.path, style) for source in containers for file in source.files]
    for source in report.inspected:
        if source.kind == SourceKind.FILE:
            blocks.append(_file(source.files[0], source.path, style))
        else:
            blocks.append(_packages(source, style) if _by_package(source) else _overview(source, style))
    blocks += [finding_lines(finding, report, style, frames=0) for finding in report.findings]
    rules = {finding.rule for finding in report.findings}
    if report.gpus and Rule.GPU_ARCH_MISMATCH not in rules:
        blocks.append(iter([f"Every kernel has code for compute capability {' and '.join(report.gpus)}."]))
    if len(report.inspected) > 1 and Rule.DUPLICATE_RUNTIME not in rules:
        blocks.append(iter(["No two runtimes of one kind would meet in one process."]))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"
