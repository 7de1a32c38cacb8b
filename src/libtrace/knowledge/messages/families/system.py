"""How programs say that the system refused them memory, files or a display."""

from libtrace.knowledge.fixes import MORE_FOR_DATA_LOADERS, MORE_MEMORY, OLDER_PROCESSOR
from libtrace.knowledge.messages.families.forms import (
    IN_ERROR,
    LIBRARY,
    RAISED,
    failed_load,
)
from libtrace.knowledge.messages.row import KnownMessage
from libtrace.vocabulary.verdicts import Cause, Diagnosis, Rule

OF_THE_SYSTEM = (
    KnownMessage(
        "the system",
        (r"No space left on device", r"insufficient shared memory"),
        message="the system had no shared memory left",
        fix=MORE_FOR_DATA_LOADERS,
        needs=r"/dev/shm|shared memory|shm_open",
    ),
    KnownMessage(
        "the system",
        (r"received 0 items of ancdata", r"Too many open files"),
        message="the process ran out of file descriptors",
        fix="Raise the limit (ulimit -n), or keep fewer files and shared tensors open at once.",
        needs=RAISED,
    ),
    KnownMessage(
        "the system",
        (
            r"[Cc]annot allocate memory",
            r"std::bad_alloc",
            r"(?i:failed to|could not|unable to) allocate (?:[\d.,]+ ?(?i:[kmgtpe]i?b?\b|b\b|bytes)|\d{6}|memory)",
        ),
        message="a request for memory was refused",
        likely="Memory ran out, or a limit was reached, such as ulimit -v or vm.max_map_count.",
        fix=f"{MORE_MEMORY} If the size is absurd, look at the shapes that lead to it.",
        needs=rf"{RAISED}|thread-local data: ABORT",
    ),
    KnownMessage(
        "Xlib",
        (r"(?i:fatal) IO error \d+ \(.{0,60}\) on X server", r"X connection to \S+ broken"),
        Rule.NATIVE_EXIT,
        message="the connection to the X server broke, and the process was ended over that",
        likely="The display has gone, as when ssh disconnects; or a second thread or a forked child used it.",
        fix="Keep all windows on the main thread of one process. For plots that are only saved, call "
        'matplotlib.use("Agg") first.',
    ),
    KnownMessage(
        "Xlib",
        (r"X Error of failed request: +\w+",),
        Rule.NATIVE_EXIT,
        message="the X server refused a request, and Xlib ended the process",
        likely="A window was used after its end or from a second thread, or the display lacks a feature, as in a "
        "container or over ssh.",
        fix="Keep all windows on the main thread. If the request is MIT-SHM's, start the container with --ipc=host.",
    ),
    failed_load(
        Cause.OTHER,
        r"NoSuchDisplayException",
        r"no display name and no \$DISPLAY",
        r"(?i:couldn't|can't|cannot|could not|unable to) (?:connect to|open|access the X) (?i:display)",
        r"No available video device",
        message="{package} found no display to connect to",
        fix="Set DISPLAY to a running X server, run it under xvfb-run, or use a mode that draws off the screen.",
        needs=rf"{IN_ERROR}|^Unable to access",
    ),
    KnownMessage(
        "PyOpenGL",
        (
            r"OpenGL\.error\.GLError: (?:GLError\((?s:\s*(?P<reason>err = .{1,300}?)\s*\)$))?",
            r"GL_(?:INVALID_\w+|OUT_OF_MEMORY)\b",
        ),
        message="OpenGL refused a call, and Python raised that as an exception",
        likely="The context is of another kind or version than the program expects, such as OpenGL ES; or none is "
        "current.",
        fix="See what glxinfo offers. Update the graphics driver, or choose the platform: PYOPENGL_PLATFORM=glx, egl "
        "or osmesa, and for Qt QT_QPA_PLATFORM=xcb.",
        needs=IN_ERROR,
    ),
    KnownMessage(
        "PortAudio",
        (r"PortAudioError: ", r"\[Errno -99\d\d\] ", r"^Expression '.*' failed in '\S*hostapi/"),
        message="PortAudio could not use the audio device as it was asked to",
        likely="There is no such device, another program holds it, or it lacks that sample rate or number of channels.",
        fix="List the devices (python -m sounddevice), and choose one with settings that it supports.",
    ),
    KnownMessage(
        "glibc",
        (r"CPU ISA level is lower than required",),
        message="a library was built for a newer processor than this one, so the loader refused it",
        fix=OLDER_PROCESSOR,
        diagnosis=Diagnosis.CPU_FEATURE,
        parties=(LIBRARY,),
    ),
    KnownMessage(
        "the kernel's log",
        (r"^panic\(cpu \d+ caller", r"Kernel panic - not syncing", r"Oops: \w+ \[#\d+\]", r"^kernel BUG at "),
        message="the operating system itself crashed, which is a fault of its own or of a driver",
        fix="Update the system and its drivers, and send the report to their maker. If it names the GPU, use less of "
        "the GPU's memory meanwhile.",
    ),
    failed_load(
        Cause.OTHER,
        r"\b(?:GLX|EGL|WGL|NSGL|OSMesa|GLFW|OpenGL|libGL)(?:Error|Exception)?\b|Offscreen framebuffer"
        r"|\b(?:egl|glX|glfw)[A-Z]\w+",
        message="{package} could not set up OpenGL",
        likely="The display has no OpenGL or too old a one, as over ssh or in a container; or its driver did not load.",
        fix="See whether glxinfo or eglinfo works here. Install the graphics driver or Mesa, and draw off the screen "
        "with EGL or OSMesa, or under xvfb-run.",
        needs=rf"^(?=.*(?:{IN_ERROR}))(?!.*No module named)"
        r".*(?i:fail|not (?:support|avail|found|init|complete)|unable|cannot|could not|unavailable|requires?"
        r"|\bno (?!.*needed))",
    ),
)
