"""Recovers the speed of sound in a medium from the echoes at its edge.

The simulation is ordinary NumPy that updates its arrays in place, and is differentiated as it is.
"""

import argparse

import numpy as np

import ndarray as nd

COURANT = 0.4  # the time step, times the background's speed, over the grid's spacing
STRETCH = 16  # time steps between checkpoints


def advance(now: nd.NDArray, before: nd.NDArray, speed: nd.NDArray) -> nd.NDArray:
    """Takes some steps of the wave equation in place, and returns what the edges hear."""
    inside, heard = np.s_[:, 1:-1, 1:-1], []
    for _ in range(STRETCH):
        curve = now[:, 2:, 1:-1] + now[:, :-2, 1:-1] + now[:, 1:-1, 2:] + now[:, 1:-1, :-2]
        curve -= 4 * now[inside]
        before[inside] = 2 * now[inside] - before[inside] + (COURANT * speed) ** 2 * curve
        now, before = before, now
        heard.append(np.concatenate([now[:, 1], now[:, -2], now[:, :, 1], now[:, :, -2]], 1))
    return np.stack(heard)


def echoes(speed: nd.NDArray) -> nd.NDArray:
    """What the edges hear after a bang near each corner, long enough for it to cross and return."""
    size = len(speed) + 2
    axis = nd.linspace(0, 1, size)
    rows, columns = nd.asarray([[0.2, 0.2, 0.8, 0.8], [0.2, 0.8, 0.2, 0.8]])[..., None, None]
    now = np.exp(-((axis[:, None] - rows) ** 2 + (axis - columns) ** 2) * 200)
    before, stretches = now.copy(), round(1.6 * size / COURANT / STRETCH)
    return np.concatenate([nd.checkpoint(advance)(now, before, speed) for _ in range(stretches)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=48, help="cells along a side")
    parser.add_argument("--steps", type=int, default=60, help="of the optimizer")
    options = parser.parse_args()

    axis = nd.linspace(0, 1, options.size)
    truth = 1 + 0.2 * np.exp(-((axis[:, None] - 0.4) ** 2 + (axis - 0.6) ** 2) * 30)
    observed, speed = echoes(truth), np.ones_like(truth)
    misfit_and_gradient = nd.value_and_grad(lambda speed: ((echoes(speed) - observed) ** 2).sum())
    optimizer = nd.optim.Adam([speed], lr=0.01)
    for step in range(1, options.steps + 1):
        misfit, gradient = misfit_and_gradient(speed)
        optimizer.step([gradient])
        if step % 10 == 0:
            print(f"step {step:3}: misfit {float(misfit):.2e}")

    error = np.linalg.norm(speed - truth) / np.linalg.norm(truth - 1)
    print(f"on {speed.device}, the medium is off by {float(error):.0%} of its anomaly")


if __name__ == "__main__":
    main()
