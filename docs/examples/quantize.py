"""Reduces a photograph to a few colours with k-means, under NumPy and under ndarray."""

import argparse
import sys
import time
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import ndarray as nd

LONGEST_SIDE = 2000  # NumPy needs about a gigabyte for each million pixels


def quantize(xp: Any, pixels: Any, palette: Any, steps: int) -> Any:
    """Each pixel replaced by the nearest colour of an improved palette. `xp` is either library."""
    for _ in range(steps):
        distances = xp.sum((pixels[:, None, :] - palette[None, :, :]) ** 2, axis=-1)
        nearest = xp.argmin(distances, axis=1)
        members = (nearest[:, None] == xp.arange(len(palette))).astype(pixels.dtype)
        counts = xp.sum(members, axis=0)[:, None]
        palette = xp.where(counts > 0, members.T @ pixels / xp.maximum(counts, 1), palette)
    return members @ palette


def load(path: str | None) -> np.ndarray:
    """The picture as 8-bit RGB, the right way up, and scaled down if it is large."""
    if path is None:
        from sklearn.datasets import load_sample_image

        return load_sample_image("china.jpg")
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            picture = picture.convert("RGB")
            picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            return np.asarray(picture)
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"cannot read {path} as a picture: {error}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="by default, scikit-learn's sample photograph")
    parser.add_argument("--colours", type=positive, default=16)
    parser.add_argument("--steps", type=positive, default=10)
    parser.add_argument("--output", default="quantized.png")
    options = parser.parse_args()

    picture = load(options.image)
    # In float64, sums of 8-bit values are exact in any order, so the two libraries agree exactly.
    pixels = picture.reshape(-1, 3).astype(np.float64)
    palette = pixels[np.random.default_rng(0).integers(len(pixels), size=options.colours)]

    def run(xp: Any) -> tuple[np.ndarray, float]:
        start = time.perf_counter()
        result = np.asarray(quantize(xp, xp.asarray(pixels), xp.asarray(palette), options.steps))
        return result, time.perf_counter() - start

    expected, numpy_seconds = run(np)
    _, first_seconds = run(nd)
    before = nd.stats()
    found, seconds = run(nd)
    launches = (nd.stats() - before).launches
    if not np.allclose(found, expected, rtol=0, atol=1e-9):
        sys.exit(f"the results differ, by up to {abs(found - expected).max()}")
    Image.fromarray(found.round().astype(np.uint8).reshape(picture.shape)).save(options.output)

    height, width, _ = picture.shape
    print(f"{width} x {height} pixels, {options.colours} colours, {options.steps} steps")
    print(f"device   {nd.current_device()}")
    print(f"NumPy    {numpy_seconds * 1000:.1f} ms")
    print(f"ndarray  {seconds * 1000:.1f} ms, transfers included (first run {first_seconds:.2f} s)")
    print(f"kernels  {launches} launched")
    print(f"The results agree. Wrote {options.output}")


if __name__ == "__main__":
    main()
