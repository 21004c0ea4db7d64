"""The thread's context is other libraries' current device, so we leave it as we found it."""

from tests.checks import run_python

STEPS = """
x = nd.asarray(np.eye(4), device=ours)
nd.eval(y := x @ x + 1)
assert float(nd.sort(y).cumsum().sum()) == 164
nd.linalg.inv(x), nd.eval(nd.fft.fft(x), x.astype(int) @ x.astype(int))
stream = nd.cuda.Stream(device=ours); stream.query(); stream.record().synchronize()
capsule = y.__dlpack__(stream=stream.handle); del capsule
twin = nd.asarray(type("T", (), {"__cuda_array_interface__": y.__cuda_array_interface__})())
del twin, x, y; gc.collect(); nd.synchronize(); nd.cuda.memory.trim(ours)
"""
PROGRAM = f"""
    import gc
    from tests import simulator
    simulator.install(gpus=2)
    import numpy as np, ndarray as nd
    driver = simulator._bindings.loaded["driver"]
    for ours, theirs in [("cuda:1", 1), ("cuda:0", 2), ("cuda:1", 0)]:
        driver.cuCtxSetCurrent(theirs)
        for line in {STEPS.splitlines()!r}:
            exec(line)
            assert driver.context == theirs or (not theirs and "synchronize();" in line), line
"""


def test_the_callers_context_is_restored():
    """With none at all, a wait for the first GPU leaves that one's, which means the same."""
    run_python(PROGRAM, simulated=False)
