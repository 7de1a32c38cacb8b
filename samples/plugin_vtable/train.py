"""An object outlives the plugin that holds its vtable."""

import _ctypes
import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

graph = ctypes.CDLL(build("graph.cpp"))
plugin = ctypes.CDLL(build("plugin.cpp"))
graph.add_layer(plugin.make_relu)
_ctypes.dlclose(plugin._handle)
print(graph.forward(3))
