"""Creation, shape and joining functions against NumPy, errors and result layouts included."""

import numpy as np
import pytest

import ndarray as nd
from tests.checks import agree, pattern

CREATION = """
xp.zeros(3), xp.ones((2, 3), 'int8', 'F'), xp.full((2, 2), 7), xp.full(3, 2.5, 'int32'), xp.zeros(()), xp.full((2, 4), a[0, 0])
xp.zeros_like(a.T), xp.ones_like(a[::-1], 'int8'), xp.full_like(a.transpose(1, 0, 2), 3), xp.zeros_like(a, shape=5), xp.ones_like([1, 2])
xp.empty((2, 0)), xp.empty_like(a.T).strides, xp.ndarray((2, 3), 'int8').shape, xp.zeros([2, np.int8(3)]), xp.zeros(a.argmax() * 0 + 2)
xp.zeros(-1)
xp.zeros(2.5)
xp.zeros((2**40, 2**40))
xp.zeros(2, order='K')
xp.zeros((1,) * 65)
xp.full(2, [1, 2, 3])
xp.arange(5), xp.arange(2, 9, 3), xp.arange(5, 0, -2), xp.arange(0), xp.arange(3, 1), xp.arange(stop=3), xp.arange(2**62, 2**62 + 3)
xp.arange(0.1, 1, 0.07), xp.arange(0.1, 9, 0.3, dtype='float32'), xp.arange(0.1, 9, 0.3, dtype='float16'), xp.arange(3.0), xp.arange(np.float32(3))
xp.arange(300, dtype='uint8'), xp.arange(9, 0, -2, dtype='uint8'), xp.arange(0.5, 5, 1.5, dtype=int), xp.arange(2, dtype=bool), xp.arange(3, dtype=complex)
xp.arange(0, 1e-300, 1e300), xp.arange(0, -1e-300, 1e300)
xp.arange(1, 5, 0)
a.astype('float32', casting='bad')
xp.arange(float('inf'))
xp.linspace(0, 1), xp.linspace(0.1, 7, 13, False), xp.linspace(2, 3, 1), xp.linspace(0, 1, 0), xp.linspace(-5, 5, 7, dtype=int), xp.linspace(1, 1, 3)
xp.linspace(a[0, 0], 9, 5) + 0, xp.linspace(0, 1, 5, retstep=True), xp.linspace(0, 5e-324, 4), xp.linspace(0, 2j, 3)
xp.linspace(0, 1, -1)
xp.eye(3), xp.eye(2, 4, 1, 'int8'), xp.eye(3, k=-5), xp.eye(0), xp.identity(2, bool), xp.eye(2, 3, order='F'), xp.tri(3, 4, -1)
xp.tril(a), xp.triu(a, 1), xp.tril(a[0, 0]), xp.triu(a[0] > 0, -1)
xp.meshgrid(a[0, 0], a[0, :, 0]), xp.meshgrid([1, 2], [3], [4, 5], indexing='ij', sparse=True), xp.meshgrid([1, 2])
xp.asarray([[1, 2], [3, 4.5]]), xp.asarray(3), xp.asarray([]), xp.asarray(range(3)), xp.asarray(True), xp.asarray(2**63), xp.array(1, ndmin=2)
xp.asarray([a[0], a[1]]), xp.array([[a.sum(), 1.5], [2, a.max()]]), xp.asarray(np.ones((2, 3)).T), xp.array(np.arange(9)[::-2])
xp.asarray(a) is a, xp.array(a) is a, xp.asarray(a, 'float32', copy=False) is a, xp.asarray(a, order='F'), xp.ascontiguousarray(a.T), xp.asfortranarray(a)
xp.copy(a.T), a.T.copy(), a.T.copy('A'), xp.astype(a, 'int8'), xp.copy(xp.broadcast_to(a[0], (2, 3, 4)))
xp.asarray(a, 'int8', copy=False)
xp.asarray([1, 2], copy=False)
xp.asarray([[1], [2, 3]])
xp.asarray([300], 'int8')
"""
SHAPES = """
a.reshape(6, 4), a.reshape((-1,)), a.T.reshape(4, 6), a[:, ::2].reshape(2, 2, 2, 2), a.reshape(4, 6, order='F'), a.T.reshape(2, -1, order='A'), a[:0].reshape(0, 7)
[xp.shares_memory(a, x) for x in (a.reshape(-1), a.T.reshape(-1), a[:, :, ::2].reshape(6, 2), a.ravel(), a.flatten(), a[..., ::2].ravel(), a.T.ravel('K'))]
a.reshape(5, -1)
a.reshape(-1, -1)
a[:0].reshape(0, -1)
xp.reshape(a.T, -1, copy=False)
a.ravel('F'), a.T.flatten(), a.transpose(1, 0, 2).ravel('K'), a[:0].ravel(), a[::-1].ravel('K')
a.transpose(), a.transpose(2, 0, 1), a.transpose([1, 0, -1]), xp.permute_dims(a, (0, 2, 1)), a.swapaxes(0, -1), xp.matrix_transpose(a)
a.transpose(0, 1)
a.transpose(0, 0, 1)
a.swapaxes(0, 3)
xp.moveaxis(a, 0, -1), xp.moveaxis(a, (0, 1), (2, 0)), xp.expand_dims(a, (0, -1)), a[:1, :, :1].squeeze(), xp.squeeze(a[:1, :1], 1)
a.squeeze(0)
xp.expand_dims(a, 4)
xp.atleast_1d(a.sum(), a), xp.atleast_2d(a[0, 0]), xp.atleast_3d(a[0], a[0, 0], 5), xp.shape(a), xp.ndim([1]), xp.size(a, 1)
xp.broadcast_to(a[:1], (5, 2, 3, 4)), xp.broadcast_arrays(a[:, :1], a[0]), xp.broadcast_shapes((2, 1), 3), xp.broadcast_to(1, (0,))
xp.broadcast_to(a, (3, 4))
xp.broadcast_shapes((2,), (3,))
xp.flip(a), xp.flip(a, (0, 2)), xp.fliplr(a), xp.flipud(a), a.diagonal(), a.diagonal(1, 1, 2), xp.diagonal(a[0], -1), a[0].diagonal(9)
xp.concatenate([a, a[:1] * 2]), xp.concat((a, a.astype('int64')), axis=-1), xp.concatenate([a, a[0]], None), xp.concatenate([a.T, a.T], 1), xp.concatenate(a)
xp.concatenate([a, a[0]])
xp.concatenate([a, a[:, :2]])
xp.concatenate([])
xp.concatenate([a], dtype='int8')
xp.stack([a, a], -1), xp.hstack([a[0, 0], 1]), xp.hstack([a, a]), xp.vstack([a[0, 0], a[0]]), xp.dstack([a[0], a[1]]), xp.column_stack([a[0, :, 0], a[0]])
xp.stack([a, a[0]])
xp.split(a, 2, 2), xp.array_split(a, 3, -1), xp.split(a, [1, 9], 1), xp.unstack(a, axis=1)
xp.split(a, 2, 1)
xp.tile(a, 2), xp.tile(a[0], (2, 1, 3)), xp.repeat(a, 2), a.repeat(3, 1), xp.tile(a, 0)
xp.roll(a, 5), xp.roll(a, -1, 1), xp.roll(a.T, (1, 2), (0, 1)), xp.roll(a, 1, (0, 0)), xp.roll(a[:0], 1, 0)
xp.result_type(a, 1j), xp.result_type('int8', 'uint8', 1), xp.can_cast(a.dtype, 'float16'), xp.isdtype(a.dtype, 'numeric'), xp.iinfo('int8').max
"""


@pytest.mark.parametrize(
    "expression", (CREATION + SHAPES).replace("\n\n", "\n").strip().split("\n")
)
def test_against_numpy(device, expression):
    agree(f"({expression},)", pattern((2, 3, 4)), layout=True)


def test_an_array_larger_than_the_device_fails_at_the_call(device):
    for make in (nd.zeros, nd.empty, nd.arange):
        with pytest.raises(MemoryError, match="bytes"):
            make(1 << 50)


def test_the_namespace_holds_only_numpys_names():
    assert [name for name in nd.__all__ if not hasattr(np, name)] == []
    assert "eval" not in nd.__all__
    own = set(vars(nd)) - set(nd.__all__) - set(nd._SUBMODULES) - {"minmax", "top_k"}  # NumPy 2.6
    assert {name for name in own if name[0] != "_"} == set(
        """Device MatmulPlan NDArray config configure cuda cuda_available cuda_version current_device
        devices errors eval explain gemm profile set_device stats synchronize events elementwise
        compile_kernel compile_kernel_only jit_cache_stats clear_jit_cache fuse load_safetensors
        save_safetensors""".split()
    )


@pytest.mark.parametrize(
    "call",
    ["moveaxis(a, 5, 0)", "moveaxis(a, 0, [-3])", "swapaxes(a, 2, 0)", "swapaxes(a, 0, 2)", "diagonal(a, 0, 0, 4)", "trace(a, 0, 4)"],
)  # fmt: skip
def test_an_error_says_which_of_two_axes_is_out_of_range(call):
    messages = []
    for xp in (np, nd):
        with pytest.raises(np.exceptions.AxisError) as caught:
            eval(f"xp.{call}", {"xp": xp, "a": xp.ones((2, 2))})
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
