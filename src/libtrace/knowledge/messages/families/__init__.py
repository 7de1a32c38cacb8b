"""Families of messages, known by their form and not by their words. They are tried only if a log has nothing else.

Their patterns need no fixed text, and `needs` and `parties` are looked for on the same line. The first that fits wins.
"""

from libtrace.knowledge.messages.families.devices import ANY_OF_A_GPU, OF_DEVICES
from libtrace.knowledge.messages.families.harmless import HARMLESS
from libtrace.knowledge.messages.families.loads import OF_LOADS
from libtrace.knowledge.messages.families.native_code import ANY_STATUS, OF_NATIVE_CODE
from libtrace.knowledge.messages.families.packages import OF_PACKAGES
from libtrace.knowledge.messages.families.system import OF_THE_SYSTEM
from libtrace.knowledge.messages.families.waits import OF_WAITS
from libtrace.knowledge.messages.families.warnings import WARNINGS

FAMILIES = (
    *OF_PACKAGES,
    *OF_LOADS,
    *OF_WAITS,
    *OF_THE_SYSTEM,
    *OF_DEVICES,
    *OF_NATIVE_CODE,
    ANY_OF_A_GPU,
    ANY_STATUS,
    *WARNINGS,
    *HARMLESS,
)
