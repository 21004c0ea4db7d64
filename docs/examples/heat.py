"""Cools a hot square in a plate until its peak is down to PEAK. Usage: heat.py [PEAK]"""

import sys

import numpy as np


def spread(u: np.ndarray, rate: float) -> None:
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])


plate = np.zeros((1024, 1024))
plate[502:522, 502:522] = 100
peak, steps = float(sys.argv[1]) if sys.argv[1:] else 62, 0
while plate.max() > peak:
    spread(plate, 0.2)
    steps += 1
print(f"{steps} steps")
