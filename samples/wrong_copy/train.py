"""Two packages each bring a libsupport.so, and the one that is loaded first serves both."""

import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build


def package(name, *flags):
    folder = Path(build("support.c", "-Wl,-soname,libsupport.so", *flags, folder=name)).parent
    return build(f"{name}.c", f"-L{folder}", "-lsupport", "-Wl,-rpath,$ORIGIN", folder=name)


early = ctypes.CDLL(package("early", "-DOLD"))
model = ctypes.CDLL(package("model"))
model.predict()
