"""Each CUDA extra resolves beside the matching PyTorch, and brings nothing of the other CUDA."""

import re
import subprocess
import sys

import pytest

from tests.checks import ROOT


def resolved(extras, *others, platform="x86_64-manylinux_2_28"):
    """The version of each package that would be installed. Only metadata is downloaded."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--python-platform", platform]
    command += ["--only-binary", ":all:", "pyproject.toml", "-"]
    command += [f"--extra={each}" for each in extras.split()]
    result = subprocess.run(
        command, input="\n".join(others), cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"^([\w-]+)==(\S+)", result.stdout, re.MULTILINE))


@pytest.mark.parametrize("extras", ["cu{0}", "cu{0} nccl", "nccl-cu{0}"])
@pytest.mark.parametrize(("cuda", "torch"), [(12, "2.8.0"), (12, "2.10.0"), (13, "2.11.0")])
def test_beside_pytorch(extras, cuda, torch):
    found = resolved(extras.format(cuda), f"torch=={torch}")
    assert found["cuda-bindings"].startswith(f"{cuda}.")
    assert [name for name in found if name.startswith("nvidia-nccl")] == [f"nvidia-nccl-cu{cuda}"]
    libraries = [name for name in found if re.match("nvidia-(cu[bfs]|cuda|nvjit)", name)]
    assert libraries and all(name.endswith("-cu12") == (cuda == 12) for name in libraries)


@pytest.mark.parametrize("platform", ["aarch64-manylinux_2_28", "x86_64-pc-windows-msvc"])
@pytest.mark.parametrize("cuda", [12, 13])
def test_on_other_platforms(platform, cuda):
    found = resolved(f"cu{cuda}", platform=platform)
    assert found["cuda-bindings"].startswith(f"{cuda}.") and any("nvrtc" in name for name in found)


def test_a_mac_gets_nothing_of_nvidias():
    assert resolved("cu13", platform="aarch64-apple-darwin").keys() == {"ml-dtypes", "numpy"}
