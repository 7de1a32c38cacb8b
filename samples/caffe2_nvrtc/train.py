"""On Windows: a static destructor of torch.dll calls into caffe2_nvrtc.dll, which is gone. Run build.py first."""

import _ctypes
import ctypes
from pathlib import Path

build = Path(__file__).resolve().parent / "build"
torch = ctypes.CDLL(str(build / "torch.dll"))
nvrtc = ctypes.CDLL(str(build / "caffe2_nvrtc.dll"))
torch.cache_kernel(nvrtc.nvrtc_compile(), nvrtc.nvrtc_unload_module)
print("training finished", flush=True)
_ctypes.FreeLibrary(nvrtc._handle)
_ctypes.FreeLibrary(torch._handle)
