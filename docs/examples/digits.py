"""Trains a convolutional network on scikit-learn's handwritten digits, and tests it on others."""

import argparse
import itertools

from sklearn.datasets import load_digits

import ndarray as nd
from ndarray import nn

WIDTHS, BATCH, HELD_OUT = (1, 8, 16), 120, 357  # the widths count channels

Layer = dict[str, nd.NDArray]


def initial_layers(rng: nd.random.Generator, dtype: str) -> list[Layer]:
    """Two convolutions, each of which halves the 8 by 8 pixels, and a linear layer."""
    shapes = [(3, 3, *pair) for pair in itertools.pairwise(WIDTHS)] + [(4 * WIDTHS[-1], 10)]
    weights = [nn.kaiming_uniform(shape, rng=rng, dtype=dtype) for shape in shapes]
    return [{"weight": w, "bias": nd.zeros(w.shape[-1], dtype)} for w in weights]


def logits(layers: list[Layer], x: nd.NDArray) -> nd.NDArray:
    *convolutions, last = layers
    for layer in convolutions:
        weight = layer["weight"].transpose(3, 2, 0, 1)
        x = nn.max_pool2d(nn.conv2d(x, weight, layer["bias"], padding=1, activation="relu"), 2)
    return nn.linear(x.reshape(len(x), -1), **last)


@nd.value_and_grad
def loss_and_gradients(layers: list[Layer], pixels: nd.NDArray, labels: nd.NDArray) -> nd.NDArray:
    return nn.cross_entropy(logits(layers, pixels), labels, dtype="float32")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="float32")
    options = parser.parse_args()

    rng, digits = nd.random.default_rng(0), load_digits()
    order = rng.permutation(len(digits.target))
    pixels = nd.asarray(digits.images[:, None] / 16, options.dtype)[order]
    labels = nd.asarray(digits.target)[order]
    layers = initial_layers(rng, options.dtype)
    optimizer = nd.optim.AdamW(layers, lr=0.02)

    for epoch in range(1, options.epochs + 1):
        for batch in (HELD_OUT + rng.permutation(len(labels) - HELD_OUT)).reshape(-1, BATCH):
            loss, grads = loss_and_gradients(layers, pixels[batch], labels[batch])
            nd.optim.clip_grad_norm(grads, 1.0)
            optimizer.step(grads)
        optimizer.lr *= 0.9
        print(f"epoch {epoch:2}: loss {float(loss):.3f}")

    right = logits(layers, pixels[:HELD_OUT]).argmax(-1) == labels[:HELD_OUT]
    print(f"held-out accuracy on {pixels.device}: {float(right.mean()):.1%}")


if __name__ == "__main__":
    main()
