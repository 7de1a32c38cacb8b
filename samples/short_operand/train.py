"""A GRU cell multiplies weights that are shorter than their shape says, and dgemm reads past their end. Needs NumPy."""

import ctypes
import mmap

import numpy
from numpy.lib.stride_tricks import as_strided

HIDDEN = 128


def load_weights(count):
    """With nothing behind them. On the heap, that is a matter of luck, and the crash comes and goes."""
    memory = mmap.mmap(-1, 16 * count)
    weights = numpy.frombuffer(memory, count=count)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(weights.ctypes.data + weights.nbytes), weights.nbytes, 0)
    return weights


def gru_gates(inputs, weights):
    return inputs @ weights.T


# Two gates' worth was stored, and three are claimed.
weights = as_strided(load_weights(2 * HIDDEN * HIDDEN), (3 * HIDDEN, HIDDEN), (8 * HIDDEN, 8))
gru_gates(numpy.ones((4, HIDDEN)), weights)
