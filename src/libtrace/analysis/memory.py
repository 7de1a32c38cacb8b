"""How large a process grew, and which of the libraries that it closed stayed in its memory."""

from libtrace import findings
from libtrace.model import Process, Run
from libtrace.wording.describe import seconds, site


def describe_memory(process: Process) -> list[findings.MemorySize]:
    """The last size before a kill may be a peak that was recorded already."""
    sizes = {
        each.at: findings.MemorySize(time=seconds(each.at), resident=each.resident, limit=each.limit)
        for each in process.ending.sizes
        if each.resident is not None
    }
    return list(sizes.values())


def describe_stays(run: Run, process: Process) -> list[findings.StayedLibrary]:
    if not any(image.handles.closings for image in process.images):
        return []  # before the imports, which most runs can do without
    from libtrace.model.stays import is_certain, stays
    from libtrace.wording.stays import reason_for

    return [
        findings.StayedLibrary(
            path=stay.library.path,
            close_time=seconds(stay.closing.moment.time),
            close_site=site(run, stay.closing.moment),
            reason=reason_for(run, stay, stay.cause).full,
        )
        for image in process.images
        for stay in stays(run, process, image)
        if is_certain(process, stay)
    ]
