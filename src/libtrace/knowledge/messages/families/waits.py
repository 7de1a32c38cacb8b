"""How ranks and watchdogs say that they waited in vain."""

from libtrace.knowledge.fixes import SPAWN
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.vocabulary.verdicts import Cause, Rule

_RENDEZVOUS = (
    "Check that every rank has started and is alive, with the same MASTER_ADDR, MASTER_PORT and world size, and can "
    "reach that port. If one is only slow, raise the timeout of init_process_group."
)


OF_WAITS = (
    KnownMessage(
        "PyTorch",
        (
            r"Timed out initializing process group",
            r"Timed out after \d+ seconds waiting for clients",
            r"via c10d key-value store by key .{0,100} got error",
            r"The client socket has (?:timed out after|failed to connect to any)",
            r"Dist(?:Store|Network)Error: .{0,60}(?i:time)",
            r"Rendezvous(?:Timeout|Connection)Error(?::|$)",
            r"failed to pass monitoredBarrier",
            r"(?:Runtime|DistStore)Error: (?:Socket Timeout|connect\(\) timed out)",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "a rank gave up waiting for the others to join it",
        _RENDEZVOUS,
        "A rank has died or is late, the world size is wrong, or the machines cannot reach each other.",
    ),
    KnownMessage(
        "PyTorch",
        (r"server socket has failed to (?:listen|bind).*(?i:address already in use|EADDRINUSE)",),
        Rule.NATIVE_EXIT,
        message="the job's port is taken, so its ranks cannot meet",
        fix="End the earlier job, or give another port: --master-port, or MASTER_PORT.",
    ),
    KnownMessage(
        "Lightning",
        (r"[Ii]nitializing (?:distributed|ddp): GLOBAL_RANK: \d+, MEMBER: \d+/\d+\s*\Z",),
        Rule.HANG,
        None,
        "the text ends as a rank waits for the others to join it, and shows no crash",
        _RENDEZVOUS,
        "If it hung there, a rank is missing, or the address and port cannot be reached.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "PyTorch",
        (r"Waiting in store based barrier to initialize process group",),
        Rule.HANG,
        None,
        "a rank waits for the others to join its process group",
        _RENDEZVOUS,
        "If worker_count stays below world_size, a rank is missing. If it is above, an earlier job's store is in use.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "Horovod",
        (r"submitted to be reduced, gathered or broadcasted by subset of ranks",),
        Rule.HANG,
        None,
        "some ranks wait in a collective call that the others have not made",
        "Have every rank make the same calls, with the same number of batches. Look at the missing ranks.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "gdb",
        (r"(?:mutex|futex)=(?:\w+@entry=)?0x\w+ <_rtld_global\+\d+>",),
        Rule.HANG,
        None,
        "a thread waits for the lock of the loader, which loads and lists libraries",
        "Find the thread that holds it, in the stacks of all, as the next command does. Import the packages before any "
        "thread starts.",
        "Another thread is loading or listing libraries, and waits in turn for this one, or for the GIL.",
    ),
    KnownMessage(
        "a watchdog",
        (
            r"No available shared memory broadcast block found in \d+ sec",
            r"DataLoader timed out after \d+ seconds",
            r"TimeoutError: RPC call to \w+ timed out|^RPC call to \w+ timed out\.?$",
            r"Watchdog timeout \(",
            r"WORKER TIMEOUT \(pid",
            r"task \S+ blocked for more than \d+ seconds",
            r"This thread has been waiting for .{0,80} may be stuck",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "a worker or a thread did not answer in time",
        "Take the stacks of all workers while it waits, as the next command does, and look for the one that differs.",
        "It is stuck, as after a fork or in a collective call that another never makes; "
        "or it is only slow, as while it loads or compiles a model.",
    ),
    KnownMessage(
        "macOS",
        (r"The process has forked and you cannot use this CoreFoundation",),
        Rule.FORK_AFTER_THREADS,
        Cause.CRASH,
        "a forked child used one of Apple's frameworks, which do not survive a fork",
        f"{SPAWN}, or keep windows and system services out of the workers.",
    ),
)
