"""The optimizers against their formulas and PyTorch's; their state; gradient clipping."""

import base64
import itertools
import pickle
from copy import deepcopy

import numpy as np
import pytest

import ndarray as nd
from ndarray import optim
from tests.checks import assert_same, counted
from tests.nn.formulas import noise, wide

SHAPES = [(5, 3), (), (1027,), (0, 2), (2, 2, 2)]
KINDS = [
    ("SGD", {"lr": 0.05}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1, "dampening": 0.3}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
    ("Adam", {"lr": 0.01, "weight_decay": 0.1, "betas": (0.8, 0.95), "eps": 1e-3}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.3}),
]


def formula(name, x, grads, lr, weight_decay=0, momentum=0, dampening=0, nesterov=False, betas=(0.9, 0.999), eps=1e-8):  # fmt: skip
    first = second = 0
    for step, g in enumerate(grads, 1):
        x, g = (x * (1 - lr * weight_decay), g) if name == "AdamW" else (x, g + weight_decay * x)
        if name == "SGD":
            first = g if step == 1 else momentum * first + (1 - dampening) * g
            x = x - lr * (g + momentum * first if nesterov else first)
        else:
            first, second = (b * old + (1 - b) * new for b, old, new in zip(betas, (first, second), (g, g * g), strict=True))  # fmt: skip
            x = x - lr * first / (1 - betas[0] ** step) / (
                np.sqrt(second / (1 - betas[1] ** step)) + eps
            )
    return x


def arrays(dtype, seed, shapes=SHAPES):
    return [nd.asarray(noise(*shape, seed=seed + n), dtype) for n, shape in enumerate(shapes)]


@pytest.mark.parametrize(("dtype", "bound"), [("float64", 1e-13), ("float32", 2e-6), ("bfloat16", 2e-6), ("float16", 2e-6)])  # fmt: skip
@pytest.mark.parametrize(("name", "settings"), KINDS)
def test_steps_follow_the_formula(device, name, settings, dtype, bound):
    params = arrays(dtype, 0)
    params[0], params[2] = params[0].T.copy().T, nd.concat([params[2][:1], params[2]])[1:]
    params[4] = nd.repeat(params[4], 2, 1)[:, ::2]
    starts, grads = list(map(wide, params)), [arrays(dtype, 10 * step) for step in range(1, 7)]
    grads[2][0] = grads[3][0] = None
    grads[4] = [g.astype(nd.result_type(g, "float32")) for g in grads[4]]
    optimizer = getattr(optim, name)(params, **settings)
    for each in grads:
        optimizer.step(each)
    for number, (x, state) in enumerate(zip(params, optimizer.state_dict()["state"], strict=True)):
        own = [wide(each[number]) for each in grads if each[number] is not None]
        exact = state.get("master", x)
        np.testing.assert_allclose(
            wide(exact), formula(name, starts[number], own, **settings), bound, bound
        )
        assert nd.array_equal(exact.astype(dtype), x)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "settings"), KINDS)
def test_a_hundred_steps_beside_pytorch(name, settings):
    torch = pytest.importorskip("torch")
    params = arrays("float32", 0, [(300, 70), (5,)])
    tensors = [torch.from_dlpack(x.copy()) for x in params]
    ours, theirs = (
        getattr(m, name)(x, **settings) for m, x in ((optim, params), (torch.optim, tensors))
    )
    for step in range(100):
        ours.lr = theirs.param_groups[0]["lr"] = settings["lr"] * 0.99**step
        for tensor in tensors:
            tensor.grad = torch.randn_like(tensor) + tensor
        grads = [nd.asarray(tensor.grad).copy() for tensor in tensors]
        norms = optim.clip_grad_norm(grads, 150), torch.nn.utils.clip_grad_norm_(tensors, 150)
        ours.step(grads), theirs.step()
    assert float(norms[0]) == pytest.approx(float(norms[1]), 1e-5)
    for x, tensor in zip(params, tensors, strict=True):
        np.testing.assert_allclose(x.to_numpy(), tensor.cpu().numpy(), 1e-4, 1e-5)


def test_many_parameters_take_few_launches_and_never_wait():
    params, grads = (arrays("float32", seed, [(3,)] * 300) for seed in (0, 1))
    start, optimizer = wide(params[-1]), optim.AdamW(params, weight_decay=[0.5] * 299 + [0])
    nd.eval()
    before = nd.stats()
    with counted(downloads=0, uploads=0):
        optim.clip_grad_norm(grads, 1.0)
        optimizer.step(grads)
    assert (nd.stats() - before).launches <= 14
    np.testing.assert_allclose(
        wide(params[-1]), formula("AdamW", start, [wide(grads[-1])], 1e-3), 1e-6
    )


def test_small_steps_add_up_in_the_master_copy_which_follows_writes(device):
    params = {"w": nd.ones(3, "bfloat16")}
    optimizer, grads = optim.SGD(params, lr=2.0**-12), {"w": nd.ones(3, "bfloat16")}
    for step in range(64):
        optimizer.step(grads)
        if step == 3:
            params["w"][0] = 4
    assert params["w"].astype(float).tolist() == [4 - 2**-6, 1 - 2**-6, 1 - 2**-6]


def test_a_gradient_may_be_another_parameter(device):
    a, b = nd.full(5000, 1.0), nd.full(5000, 2.0)
    optim.SGD([a, b], lr=1).step([b, a])
    assert (a == -1).all() and (b == 1).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("name", "settings"), KINDS[1::2] + KINDS[-1:])
def test_state_resumes_bit_for_bit(device, name, settings, dtype):
    params = arrays(dtype, 0)
    first = getattr(optim, name)(params, **settings)
    for step in range(3):
        first.step(arrays(dtype, step))
    first.lr /= 2
    saved, copies = pickle.dumps(first.state_dict()), [nd.zeros_like(x) for x in params]
    second = getattr(optim, name)(copies)
    second.load_state_dict(pickle.loads(saved))
    for copy, x in zip(copies, params, strict=True):
        copy[...] = x
    for step in range(3):
        first.step(arrays(dtype, step)), second.step(arrays(dtype, step))
    assert_same(copies, [x.to_numpy() for x in params])
    assert pickle.dumps(first.state_dict()) == pickle.dumps(second.state_dict())


# Version 1, after AdamW([bfloat16 [1, 2]], lr=0.25).step([[1, -1]]).
SAMPLE = """
gASVbAEAAAAAAAB9lCiMB3ZlcnNpb26USwGMCW9wdGltaXplcpSMBUFkYW1XlIwIc2V0dGluZ3OUfZQojAJscpRHP9AAAAAAAACM
DHdlaWdodF9kZWNheZRdlEc/hHrhR64Ue2GMBWJldGFzlEc/7MzMzMzMzUc/7/fO2RaHK4aUjANlcHOURz5FeY7iMIw6dYwFc3Rl
cHOUjBBuZGFycmF5Ll9waWNrbGVklIwHcmVzdG9yZZSTlChLAYwFaW50NjSUSwGFlEsAhZSJjANjcHWUQwgBAAAAAAAAAJR0lFKU
jAVzdGF0ZZRdlH2UKIwEbWVhbpRoDyhLAYwHZmxvYXQzMpRLAoWUSwCFlIloE0MIzczMPc3MzL2UdJRSlIwLbWVhbl9zcXVhcmWU
aA8oSwFoG2gcSwCFlIloE0MIbxKDOm8SgzqUdJRSlIwGbWFzdGVylGgPKEsBaBtoHEsAhZSJaBNDCClcPz8Urg9AlHSUUpR1YXUu
"""


def test_the_stored_sample_resumes(device):
    def resumed(load):
        x = nd.asarray([1, 2], "bfloat16")
        optimizer = optim.AdamW([x], lr=0.25)
        optimizer.step([nd.asarray([1, -1], "bfloat16")])
        if load:
            optimizer = optim.AdamW([x])
            optimizer.load_state_dict(pickle.loads(base64.b64decode(SAMPLE)))
        optimizer.step([nd.asarray([3, 1], "bfloat16")])
        return optimizer.state_dict()["state"][0]["master"]

    assert_same(resumed(True), resumed(False).to_numpy(), 1e-6)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("o.step([g])", ValueError, "1 entries, for 2"),
        ("o.step({0: g, 2: g})", ValueError, "no entry"),
        ("o.step(g)", TypeError, "list or a dict"),
        ("o.step([g, g[:2]])", ValueError, "gradient of 1 has the shape"),
        ("o.step([g, g.astype('f4')])", TypeError, "gradient of 1 is of float32"),
        ("o.step([g, g.to_device('cpu')])", ValueError, "different devices"),
        ("setattr(o, 'lr', -1)", ValueError, "lr"),
        ("o.load_state_dict(optim.SGD(p).state_dict())", ValueError, "of SGD"),
        ("o.load_state_dict(o.state_dict() | {'version': 2})", ValueError, "version 2"),
        ("o.load_state_dict(o.state_dict() | {'settings': {}})", ValueError, "damaged"),
        ("o.load_state_dict(optim.Adam([g, nd.ones(2)], 9).state_dict())", ValueError, "shape"),
        ("optim.Adam([g, g[1:]])", ValueError, "share memory"),
        ("optim.Adam([nd.ones(2, int)])", TypeError, "float"),
        ("optim.Adam([])", ValueError, "at least one"),
        ("optim.Adam(p, betas=(0.9, 1))", ValueError, "beta"),
        ("optim.SGD(p, nesterov=True)", ValueError, "Nesterov"),
        ("optim.clip_grad_norm([*p, p[0][1:]], 0.1)", ValueError, "share memory"),
        ("optim.clip_grad_norm([*p, np.ones(2)], 0.1)", TypeError, "NDArray"),
    ],
)
def test_errors_come_before_any_change(call, error, words):
    params = [nd.ones(3), nd.ones(3)]
    optimizer = optim.Adam(params)
    before = pickle.dumps((params, optimizer.state_dict()))
    with pytest.raises(error, match=words):
        eval(
            call, {"nd": nd, "np": np, "optim": optim, "o": optimizer, "p": params, "g": nd.ones(3)}
        )
    assert pickle.dumps((params, optimizer.state_dict())) == before


@pytest.mark.parametrize("limit", [1.0, 1e6])
def test_clipping(device, limit):
    grads = arrays("float32", 0, [*SHAPES, (20_000,)]) + arrays("bfloat16", 9, [(9,)])
    grads += grads[0], nd.asarray(noise(4, 4), "float32")[::2, 1:]
    hosts = list(map(wide, grads))
    norm = np.sqrt(sum((x * x).sum() for x in hosts))
    assert_same(optim.clip_grad_norm([*grads, None], limit), np.float32(norm), 1e-6)
    for x, host in zip(grads, hosts, strict=True):
        np.testing.assert_allclose(
            wide(x), host * min(limit / norm, 1), 4e-3 if x.itemsize == 2 else 1e-6
        )


def test_the_norm_of_huge_gradients(device):
    x = nd.full(4, 1e30, "float32")
    assert float(optim.clip_grad_norm(x, 1)) == pytest.approx(2e30)
    assert x.tolist() == pytest.approx([0.5] * 4) and float(optim.clip_grad_norm([], 1)) == 0


def test_a_graph_follows_a_loaded_state_and_assigned_settings():
    w, grad = nd.zeros(2, "float32"), nd.ones(2, "float32")
    optimizer = nd.optim.SGD([w], lr=1.0, momentum=0.5)
    optimizer.step([grad])
    saved = optimizer.state_dict()  # with a velocity of 1
    with nd.cuda.Graph() as graph:
        optimizer.step([grad])
    graph.launch()
    w[...] = 0
    optimizer.load_state_dict(saved)
    graph.launch()
    assert w.tolist() == [-1.5, -1.5]
    optimizer.momentum, optimizer.weight_decay = 0.25, 2
    graph.launch()
    assert w.tolist() == [-1.5 - (0.25 * 1.5 + 1 - 3)] * 2
    optimizer.momentum = 0
    with pytest.raises(nd.errors.CaptureError, match="capture it again"):
        graph.launch()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [("AdamW", "weight_decay", 1.0), ("Adam", "betas", (0.5, 0.6)), ("Adam", "eps", 0.5), ("SGD", "momentum", 0.5)],
)  # fmt: skip
def test_an_assigned_setting_is_checked_and_acts(device, kind, name, value):
    first, second = nd.ones(2, "bfloat16"), nd.ones(2, "bfloat16")
    assigned = getattr(nd.optim, kind)([first], lr=0.25)
    setattr(assigned, name, value)
    with pytest.raises(ValueError):
        setattr(assigned, name, -1)
    given = getattr(nd.optim, kind)([second], lr=0.25, **{name: value})
    for optimizer, size in itertools.product((assigned, given), (1, 3)):
        optimizer.step([nd.full(2, size, "float32")])
    assert first.tolist() == second.tolist() and getattr(assigned, name) == value


@pytest.mark.parametrize("duplicate", [deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW"])
def test_an_optimizer_is_copied_with_its_parameters(device, kind, duplicate):
    w, grad = nd.ones(3, "bfloat16"), nd.asarray([1, -2, 3], "float32")
    optimizer = getattr(nd.optim, kind)({"w": w}, lr=0.25)
    optimizer.step({"w": grad})
    optimizer.note = "kept"
    twin_w, twin = duplicate((w, optimizer))
    before = w.tolist()
    twin.step({"w": grad * 3})
    assert w.tolist() == before != twin_w.tolist() and twin.note == "kept"
    optimizer.step({"w": grad * 3})
    assert twin_w.tolist() == w.tolist()


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_nested_parameters_with_a_rate_for_each_group(device, name):
    def tree(a, b, c, d):
        return {"body": [{"w": a, "b": b}, (c,)], "head": d}

    hosts, grads = ([noise(3, seed=n + start) for n in range(4)] for start in (0, 4))
    params = tree(*map(nd.asarray, hosts))
    rates, decays = {"head": 0.5, "body": 0.01}, {"body": [{"w": 0.1, "b": 0}, 0.2], "head": 0}
    optimizer = getattr(optim, name)(params, rates, weight_decay=decays)
    assert optimizer.lr == (0.01, 0.01, 0.01, 0.5) and optimizer.weight_decay == (0.1, 0, 0.2, 0)
    optimizer.step(tree(*grads))
    params, optimizer = pickle.loads(pickle.dumps((params, optimizer)))
    optimizer.step({"body": None, "head": grads[3]})
    optimizer.step([grads[0], None, None, None])
    found = [*params["body"][0].values(), *params["body"][1], params["head"]]
    for n, steps in enumerate([2, 1, 1, 2]):
        settings = optimizer.lr[n], optimizer.weight_decay[n]
        assert_same(found[n], formula(name, hosts[n], [grads[n]] * steps, *settings), 1e-12)
    optimizer.lr = 0.25
    assert optimizer.state_dict()["settings"]["lr"] == optimizer.lr == 0.25
    with pytest.raises(
        ValueError, match=r"grads\['body'\]\[0\] has no entry for the parameter 'b'"
    ):
        optimizer.step({"body": [{"w": None, "c": None}, None], "head": None})


def test_nested_gradients_are_clipped_together(device):
    grads = {"a": [nd.asarray([3.0]), None], "b": {"c": (nd.asarray([4.0]),)}}
    assert float(optim.clip_grad_norm(grads, 1)) == 5
    assert float(grads["b"]["c"][0][0]) == pytest.approx(0.8)
