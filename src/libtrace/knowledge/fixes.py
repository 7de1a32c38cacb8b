"""Fixes that a recorded run and a known message share."""

ONE_RUNTIME = (
    "Have the process load one OpenMP runtime: install these packages from a source that shares it, such as "
    "conda-forge, or link them to the same copy. Otherwise use them in separate processes."
)
LESS_MEMORY = "use less: fewer workers, smaller batches, or less data in memory at once"
MORE_MEMORY = f"Give the machine more memory, or {LESS_MEMORY}."
HIGHER_MEMORY_LIMIT = (
    f"Raise the job's limit (docker --memory, sbatch --mem, or the pod's limits.memory), or {LESS_MEMORY}."
)
MORE_SHARED_MEMORY = (
    "Give /dev/shm more room: docker run --shm-size=8g, or in Kubernetes an emptyDir with medium Memory."
)
MORE_FOR_DATA_LOADERS = f"{MORE_SHARED_MEMORY} A DataLoader needs none with num_workers=0."
OLDER_PROCESSOR = (
    "Install a build of {package} for older processors, or build it on this machine: -march=native is right "
    "only where it was built. In a virtual machine or an emulator, pass the host's processor through."
)
JOIN_DAEMON = (
    "Python ends a daemon thread wherever it is, and C++ code does not survive that. Tell the thread to stop, "
    "and join it, before the program ends or in an atexit callback."
)
VISUAL_RUNTIME_UPDATE = "Update Microsoft's Visual C++ Redistributable."
JAVA_HOME = (
    "Install a Java runtime for this Python's processor, and set JAVA_HOME to the folder that has its bin and lib."
)
SPAWN = 'Start the workers with multiprocessing.set_start_method("spawn")'
