"""What a loader's message or code says of a failed load, before any file is looked at."""

import re
from typing import NamedTuple

from libtrace.model.process import FailedLoad

NO_LOAD = 4  # RTLD_NOLOAD: it only asks whether the library is there
WINDOWS_CAUSES = {2: "not-found", 3: "not-found", 126: "not-found", 127: "undefined-symbol", 182: "undefined-symbol"}
WINDOWS_CAUSES |= {193: "wrong-architecture", 216: "wrong-architecture", 998: "init-failed", 1114: "init-failed"}
# Of glibc, and then of dyld. `subject` is the library that was being looked for, `user` the one that needs something.
MESSAGES = (
    (r"(?P<subject>.*?): (weak )?version `(?P<version>.*)' not found \(required by (?P<user>.*)\)", "version-mismatch"),
    (r"(?P<user>.*): symbol (?P<symbol>\S+?),? version (?P<version>\S+) not defined in file", "version-mismatch"),
    (r"(?P<user>.*): undefined symbol: (?P<symbol>[^\s,]+)(, version (?P<version>\S+))?", "undefined-symbol"),
    (r"(?P<subject>.*): cannot allocate memory in static TLS block", "static-tls"),
    (r"dlopen: cannot load any more object with static TLS", "static-tls"),
    (r"(?P<subject>.*): (wrong ELF class|ELF file data encoding|ELF file OS ABI)", "wrong-architecture"),
    (r"(?P<subject>.*): cannot open shared object file: (No such file|Not a directory)", "not-found"),
    (r"(?s).*Library not loaded: '?(?P<subject>[^'\n]+)", "missing-dependency"),
    (r"(?s).*[Ss]ymbol not found(: | in flat namespace ')_?(?P<symbol>[^\s']+)", "undefined-symbol"),
    (r"(?s).*(incompatible|wrong) architecture", "wrong-architecture"),
    (r"(?s)dlopen.*(\(no such file[^)]*\)|image not found)$", "not-found"),
    (r"(?P<subject>[^:]*): ", "other"),
)


class Symptom(NamedTuple):
    cause: str
    subject: str | None = None
    user: str | None = None
    symbol: str | None = None
    version: str | None = None


def symptom_of(failed: FailedLoad) -> Symptom:
    if failed.failure.name is not None:
        return Symptom(WINDOWS_CAUSES.get(failed.failure.code, "other"))
    for pattern, cause in MESSAGES:
        if found := re.match(pattern, failed.message):
            return Symptom(cause, **found.groupdict())
    return Symptom("other")


def is_mere_question(failed: FailedLoad) -> bool:
    """Windows' libraries try API sets by name, to learn which version they run on."""
    if failed.failure.name is not None:
        return failed.failure.name.lower().startswith(("api-ms-", "ext-ms-"))
    return failed.name is None or bool(failed.request and failed.request.flags & NO_LOAD)
