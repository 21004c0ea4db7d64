"""`install`, and the extension in a real IPython kernel."""

import re
import sys

import pytest

from tests.checks import ROOT, python_command, run_python


def test_install_rebinds_what_was_imported_and_profiles_to_the_end():
    result = run_python(
        """
        import numpy as np, numpy.linalg as la, sys, time
        from numpy import sin as sine, float32
        from numpy.fft import fft
        import ndarray

        early = np.ones(2)
        ndarray.install(device="cuda", profile=True)
        ndarray.install()
        from numpy import zeros
        made = np.ones(2), sine(early), fft([1, 2]), la.inv([[2.0]]), zeros(1, float32), early
        print(*[type(each).__name__ for each in made], time is sys.modules["time"])
        print(type(sys.modules["numpy"].ones(1)).__name__)
        """
    )
    assert result.stdout.split() == ["NDArray"] * 5 + ["ndarray", "False", "ndarray"]
    assert re.search(r"Kernels on cuda:0\n(.*\n)*.*fused_sin", result.stderr), result.stderr


def test_install_places_arrays_and_libraries_take_them():
    result = run_python(
        """
        import numpy as np, ndarray, pandas as pd, scipy.ndimage
        from sklearn.utils import shuffle
        ndarray.install()
        x, rng = np.arange(6.0).reshape(3, 2) + 1, np.random.RandomState(0)
        rng.shuffle(x)
        scipy.ndimage.correlate1d(x.copy(), [0, 2, 0], output=np.asarray(x))
        print(x.tolist(), shuffle(x, random_state=rng)[0], pd.DataFrame(x)[x[:, 0] > 3].shape)
        """
    )
    assert result.stdout == "[[10.0, 12.0], [6.0, 8.0], [2.0, 4.0]] [2. 4.] (2, 2)\n"


def test_a_bad_device_installs_nothing():
    code = """
        import ndarray, numpy as np
        try:
            ndarray.install(device="cuda:99")
        except ndarray.errors.DeviceError:
            print(type(np.ones(1)).__name__)
    """
    assert run_python(code).stdout == "ndarray\n"


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Runs code in a kernel, and gives all that it shows."""
    manager = pytest.importorskip("jupyter_client").KernelManager(
        transport="ipc" if sys.platform != "win32" else "tcp",
        connection_file=str(tmp_path / "kernel.json"),
    )
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    launch = "-m", "ipykernel_launcher", "-f", "{connection_file}"
    manager.kernel_spec.argv = [*python_command(), *launch]
    manager.start_kernel(cwd=ROOT)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)

    def run(code):
        contents = []
        reply = client.execute_interactive(
            code, timeout=200, output_hook=lambda message: contents.append(message["content"])
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(x.get("text") or x.get("data", {}).get("text/plain", "") for x in contents)

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_extension_in_a_kernel(cell):
    cell("import numpy as np, ndarray")
    assert cell("%load_ext ndarray") == ""
    assert cell("x = np.arange(3.0)\nprint(x.device)\nx * 2") == "cpu\narray([0., 2., 4.])"
    assert cell("from numpy.testing import assert_equal\nassert_equal({0: x}, {0: x})") == ""
    assert "<cell>:1  the arrays are too small" in cell("%%ndarray.profile\ny = x + 1")
    assert cell("ndarray.install(device='cuda')\n(x * 2).device") == "Device('cuda:0')"

    profile = cell("%%ndarray.profile\ny = x + 1\nz = np.tanh(y)")
    assert re.search(r"\n +1 .*<cell>:1,2 +fused_add_tanh", profile), profile
    assert cell("y.tolist()") == "[1.0, 2.0, 3.0]"

    launches = "\nprint('launched', (ndarray.stats() - before).launches)"
    assert "launched 1" in cell("before = ndarray.stats()\n%time y = x * 3" + launches)
    assert "too short" not in cell("%timeit -n 2 -r 2 float(np.sin(x).sum())")
    assert "too short" in cell("%timeit -n 2 -r 2 np.sin(x)")
