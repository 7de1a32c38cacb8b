"""The experiment for a damaged heap: a run under valgrind, with no recorder."""

import math
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from libtrace.capture import RunOptions
from libtrace.capture.posix import tree
from libtrace.capture.posix.launch import launch
from libtrace.recording.confirming.judging import Judgement
from libtrace.wording.diagnoses import VALGRIND

POLL_SECONDS = 0.05
# A read damages nothing, and valgrind finds a few in a healthy loader.
_DAMAGE = re.compile(
    r"^==\d+== (Invalid write of size \d+|Invalid free).*\n((?:==\d+== +(?:at|by) .*\n)+)", re.MULTILINE
)
_FRAME = re.compile(r"0x\w+: (.*)")


def _run(options: RunOptions) -> bool:
    """Return whether it ended in time."""
    process, parent = launch(options, options.environment_bytes()), options.parent
    deadline = time.monotonic() + (options.timeout or math.inf)
    has_ended = False
    try:
        # It stays a zombie until no signal can be passed on to its pid.
        while not (has_ended := bool(os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))):
            if time.monotonic() > deadline:
                break
            parent.reap_orphans()
            time.sleep(POLL_SECONDS)
    finally:  # also at a KeyboardInterrupt
        if not has_ended:
            tree.kill_all(lambda: parent.find_job() or tree.families([process.pid]), parent.reap_orphans)
    parent.before_reaping()
    process.wait()
    return has_ended


def _first_damage(log: str) -> str | None:
    if (found := _DAMAGE.search(log)) is None:
        return None
    own = (frame for frame in _FRAME.findall(found[2]) if "vg_replace" not in frame and "vgpreload" not in frame)
    return f"valgrind shows an {found[1].lower()}, in {next(own, 'an unknown place')}"


def check_memory(options: RunOptions) -> Judgement:
    if (program := shutil.which(VALGRIND[0], path=options.environment().get("PATH"))) is None:
        return Judgement(None, "valgrind is not installed, so nothing was run")
    with tempfile.TemporaryDirectory(prefix="libtrace-") as folder:
        logs = f"--log-file={folder.replace('%', '%%')}/%p"
        is_in_time = _run(replace(options, command=(program, *VALGRIND[1:], logs, "--", *options.command)))
        texts = [path.read_text(errors="replace") for path in sorted(Path(folder).iterdir())]
    if damage := next(filter(None, map(_first_damage, texts)), None):
        return Judgement(True, damage)
    if not texts:
        return Judgement(None, "valgrind could not start the command")
    if not is_in_time:
        return Judgement(None, "the run under valgrind did not end in time")
    return Judgement(False, "valgrind saw no invalid write or free")
