"""Lines that healthy programs print too, and that people take for the cause of a failure."""

from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.vocabulary.verdicts import Rule

HARMLESS = (
    KnownMessage(
        "NCCL",
        (r"NCCL INFO .*(?:No such file|Failed to open)", r"NCCL INFO "),
        Rule.HANG,
        None,
        "NCCL's lines with INFO only inform; its plugins and InfiniBand are optional",
        "If the job hangs, take the stacks of all ranks, as the next command does. If it hangs at the first collective "
        "call, try NCCL_P2P_DISABLE=1, or name the network interface in NCCL_SOCKET_IFNAME.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "a library",
        (
            r"OMP: (?:Info|Warning) #(?:27\d|96|182|190)\b",
            r"Unable to register cu(?:DNN|FFT|BLAS) factory",
            r"TF-TRT Warning: Could not find TensorRT",
            r"This TensorFlow binary is optimized|supports instructions that this TensorFlow binary was not",
            r"oneDNN custom operations are on",
            r"successful NUMA node read from SysFS had negative",
            r"computation placer already registered",
            r"Some nodes were not assigned to the preferred execution providers",
            r"SubProcess ended with return code: (?:0|4294967295)",
            r"could not determine the L2 cache size",
            r"yaksa: \d+ leaked handle|^nanobind: leaked \d+|swig/python detected a memory leak",
            r"grpc_wait_for_shutdown_with_timeout\(\) timed out",
            r"MKL WARNING: Support of .* has been deprecated",
            r"^ALSA lib \w+\.c:\d+",
        ),
        message="healthy programs print this line too, so it does not show why one failed",
        fix="If the program died or hung after it, the next command shows where.",
        weight=Weight.WARNING,
    ),
)
