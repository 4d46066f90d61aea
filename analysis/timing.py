"""Time a call, or run a command."""

import os
import subprocess
import time

import numpy as np


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command(words, **environment):
    words, environment = list(map(str, words)), os.environ | environment
    return subprocess.run(words, env=environment, check=True, capture_output=True, text=True).stdout
