"""Neural-network operations for float16, bfloat16, float32 and float64, with their backward passes.

They compute in at least float32 and round once. `ndarray.grad` uses those passes, and `vjp` gives
that of a single operation.
"""

from ndarray._base.public import publish as _publish
from ndarray.nn._activations import (
    elu,
    gelu,
    leaky_relu,
    relu,
    sigmoid,
    silu,
    softplus,
    swiglu,
)
from ndarray.nn._attention import attention
from ndarray.nn._attention_batches import attention_packed, attention_paged
from ndarray.nn._channel_norms import batch_norm, group_norm
from ndarray.nn._convolutions import conv1d, conv2d, conv_transpose2d
from ndarray.nn._gradients import vjp
from ndarray.nn._layers import dropout, embedding, kaiming_uniform, linear
from ndarray.nn._losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    l1_loss,
    mse_loss,
)
from ndarray.nn._normalization import layer_norm, log_softmax, rms_norm, softmax
from ndarray.nn._pooling import avg_pool2d, max_pool2d
from ndarray.nn._rotary import rope
from ndarray.nn._sampling import sample, top_k, top_k_mask, top_p_mask
from ndarray.nn._scores import attention_scores

__all__ = [
    "attention", "attention_packed", "attention_paged", "attention_scores", "avg_pool2d",
    "batch_norm", "binary_cross_entropy_with_logits",
    "conv1d", "conv2d", "conv_transpose2d", "cross_entropy", "dropout", "elu", "embedding", "gelu",
    "group_norm", "kaiming_uniform", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "linear",
    "log_softmax", "max_pool2d", "mse_loss", "relu", "rms_norm", "rope", "sample", "sigmoid",
    "silu", "softmax", "softplus", "swiglu", "top_k", "top_k_mask", "top_p_mask", "vjp",
]  # fmt: skip

_publish(globals())
