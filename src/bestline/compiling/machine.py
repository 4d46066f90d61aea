"""Run a tape, which is a list of steps on vectors. This is compiled once, and then serves every model and table.

A step is six numbers: its code, its length, and four operands, of which the first is where its result goes. An operand
is an address; or, if it is odd, one more than an offset into the memory that each call has for itself.
"""

import math
from typing import Any

import numba
import numpy as np

from bestline.compiling.density import RECOVERABLE, SIGNATURE, call, floats, integers
from bestline.linalg.jit import keyed
from bestline.linalg.products import times, transposed_times

ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, BELOW, AT_MOST, EQUAL, SWITCH = range(9)
EXP, EXPM1, LOG, LOG1P, SQRT = range(9, 14)
# The last operand of these is one number.
FILL, SCALE = range(14, 16)
# The last operand of all but the first is a list of positions.
COPY, GATHER, PUT, ADD_AT, MAXIMUM_AT = range(16, 21)
SUM, TIMES, TRANSPOSED_TIMES, CALL = range(21, 25)
# Before its steps, a tape has: how many of them give the gradient, how many there are in all, the length of its
# memory, that of a position, and the offset at which the log density, its gradient and the reported variables stand.
HEADER, STEP = 5, 6


@numba.cfunc(SIGNATURE, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
@keyed
def run(size: int, position: int, gradient: int, value: int, tape: int) -> int:
    """Given room past the gradient, it goes on with the reported variables."""
    words: Any = integers(tape)
    memory = np.empty(words[2])
    base = np.int64(memory.ctypes.data)
    own: Any = floats(base)
    for i in range(words[3]):
        own[i] = floats(position)[i]
    for step in range(words[0] if size == words[3] else words[1]):
        at = HEADER + STEP * step
        code, n = words[at], words[at + 1]
        first = words[at + 3] + (words[at + 3] & 1) * (base - 1)
        second = words[at + 4] + (words[at + 4] & 1) * (base - 1)
        out: Any = floats(words[at + 2] + base - 1)
        a: Any = floats(first)
        b: Any = floats(second)
        places: Any = integers(second)
        if code == ADD:
            for i in range(n):
                out[i] = a[i] + b[i]
        elif code == SUBTRACT:
            for i in range(n):
                out[i] = a[i] - b[i]
        elif code == MULTIPLY:
            for i in range(n):
                out[i] = a[i] * b[i]
        elif code == DIVIDE:
            for i in range(n):
                out[i] = a[i] / b[i]
        elif code == MAXIMUM:
            for i in range(n):
                out[i] = a[i] if a[i] > b[i] or a[i] != a[i] else b[i]
        elif code == BELOW:
            for i in range(n):
                out[i] = a[i] < b[i]
        elif code == AT_MOST:
            for i in range(n):
                out[i] = a[i] <= b[i]
        elif code == EQUAL:
            for i in range(n):
                out[i] = a[i] == b[i]
        elif code == SWITCH:
            c: Any = floats(words[at + 5] + (words[at + 5] & 1) * (base - 1))
            for i in range(n):
                out[i] = b[i] if a[i] else c[i]
        elif code == EXP:
            for i in range(n):
                out[i] = math.exp(a[i])
        elif code == EXPM1:
            for i in range(n):
                out[i] = math.expm1(a[i])
        elif code == LOG:
            for i in range(n):
                out[i] = math.log(a[i])
        elif code == LOG1P:
            for i in range(n):
                out[i] = math.log1p(a[i])
        elif code == SQRT:
            for i in range(n):
                out[i] = math.sqrt(a[i])
        elif code == FILL:
            number = a[0]
            for i in range(n):
                out[i] = number
        elif code == SCALE:
            number = b[0]
            for i in range(n):
                out[i] = a[i] * number
        elif code == COPY:
            for i in range(n):
                out[i] = a[i]
        elif code == GATHER:
            for i in range(n):
                out[i] = a[places[i]]
        elif code == PUT:
            for i in range(n):
                out[places[i]] = a[i]
        elif code == ADD_AT:
            for i in range(n):
                out[places[i]] += a[i]
        elif code == MAXIMUM_AT:
            for i in range(n):
                out[places[i]] = a[i] if a[i] > out[places[i]] or a[i] != a[i] else out[places[i]]
        elif code == SUM:
            number = 0.0
            for i in range(n):
                number += a[i]
            out[0] = number
        elif code == TIMES:
            product = times(numba.carray(a, (n, words[at + 5])), numba.carray(b, words[at + 5]))
            for i in range(n):
                out[i] = product[i]
        elif code == TRANSPOSED_TIMES:
            product = transposed_times(numba.carray(a, (n, words[at + 5])), numba.carray(b, n))
            for i in range(len(product)):
                out[i] = product[i]
        elif call(words[at + 5], (second, base, np.int64(0), np.int64(0), np.int64(0))):
            return RECOVERABLE
    total = floats(value)[0] = memory[words[4]]
    for i in range(size):
        floats(gradient)[i] = number = memory[words[4] + 1 + i]
        total += number if i < words[3] else 0.0
    return 0 if math.isfinite(total) else RECOVERABLE
