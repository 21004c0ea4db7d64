"""GPT-2's backward pass written by hand, which is the baseline for `value_and_grad`."""

from collections.abc import Callable
from typing import Any

import ndarray as nd
from docs.examples.gpt2.model import GPT2, PLACES, WORDS, Arrays
from ndarray import nn


class ByHand(GPT2):
    def _apply(self, layer: str, op: Callable[..., Any], x: nd.NDArray, **options: Any) -> Any:
        pair = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        out, self._passes[layer] = nn.vjp(op, x, *pair, **options)
        return out

    def loss_and_gradients(
        self, tokens: nd.NDArray, targets: nd.NDArray
    ) -> tuple[nd.NDArray, Arrays]:
        self._passes = passes = dict[str | int, Callable[..., Any]]()
        grads: Arrays = {}

        def attend(i: int, qkv: nd.NDArray) -> nd.NDArray:
            out, passes[i] = nn.vjp(nn.attention, *qkv, causal=True)
            return out

        # Dropping a backward pass frees the activations that it kept.
        def back(layer: str, grad: nd.NDArray) -> nd.NDArray:
            grad, grads[f"{layer}.weight"], grads[f"{layer}.bias"] = passes.pop(layer)(grad)
            return grad

        def back_attend(i: int, grad: nd.NDArray) -> nd.NDArray:
            parts = passes.pop(i)(
                grad.reshape(*tokens.shape, self.config.n_head, -1).swapaxes(1, 2)
            )
            packed = nd.empty((*tokens.shape, 3 * self.config.n_embd), self.dtype)
            for target, part in zip(self._heads(packed), parts, strict=True):
                target[...] = part
            return packed

        loss, grad, grads[WORDS] = self._loss(self._hidden(self._embedded(tokens), attend), targets)
        grad = back("ln_f", grad)
        for i in reversed(range(self.config.n_layer)):
            inner = back(f"h.{i}.mlp.c_fc", back(f"h.{i}.mlp.c_proj", grad))
            grad = grad + back(f"h.{i}.ln_2", inner)
            inner = back(f"h.{i}.attn.c_attn", back_attend(i, back(f"h.{i}.attn.c_proj", grad)))
            grad = grad + back(f"h.{i}.ln_1", inner)
        nd.add.at(grads[WORDS], tokens, grad)  # the table is both the first layer and the last
        grads[PLACES] = nd.zeros_like(self.weights[PLACES])
        grads[PLACES][: tokens.shape[1]] = grad.sum(0)
        return loss, grads

    def _loss(self, hidden: nd.NDArray, targets: nd.NDArray) -> tuple[nd.NDArray, ...]:
        """The loss, and its gradients by `hidden` and by the table of words."""
        rows = hidden.reshape(-1, self.config.n_embd)
        loss, backward = nn.vjp(nn.cross_entropy, self._scores(rows), targets.ravel(), dtype=float)
        grad, _ = backward()
        return loss, (grad @ self.weights[WORDS]).reshape(hidden.shape), grad.T @ rows
