"""The sdist, the wheel and a git URL, each installed by pip in a new environment."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.checks import ROOT, python_command

SCRIPT = "import numpy as np\nx = np.arange(6.0).reshape(2, 3)\nprint((x @ x.T + 1).sum())\n"


def run(*command, cwd=ROOT, **environment):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    clean |= {"NDARRAY_COMPILED": ""} | environment
    result = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder)  # the wheel is made from the sdist
    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    tree = folder / sdist.name.removesuffix(".tar.gz")
    for words in "init", "add .", "-c user.name=test -c user.email= commit --message Sources":
        run("git", *words.split(), cwd=tree)
    return {"sdist": sdist, "wheel": wheel, "git": f"git+{tree.as_uri()}"}


def test_the_wheel_holds_one_typed_package(packages):
    with zipfile.ZipFile(packages["wheel"]) as archive:
        names = archive.namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"ndarray", "ndarray_cuda"}
    assert "ndarray/py.typed" in names and "none-any" not in packages["wheel"].name


@pytest.mark.parametrize(
    ("kind", "compiler"), [("wheel", "/no/compiler"), ("sdist", "/no/compiler"), ("git", "cc")]
)
def test_an_install_runs_a_script_outside_the_checkout(packages, tmp_path, kind, compiler):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", packages[kind], cwd=tmp_path, CC=compiler)
    (tmp_path / "app.py").write_text(SCRIPT)
    assert (
        run(python, "-m", "ndarray", "run", "--device", "cpu", "app.py", cwd=tmp_path) == "87.0\n"
    )

    shutil.copytree(ROOT / "tests" / "simulator", tmp_path / "tests" / "simulator")
    info = python, *python_command(simulated=True)[1:], "-m", "ndarray", "info"
    (package,) = tmp_path.glob("env/lib/*/site-packages/ndarray")
    report = run(*info, cwd=tmp_path)
    assert str(package / "_kernels") in report and "passed on cuda:0" in report
    assert ("uncompiled" in report) == (kind == "sdist")

    with open(package / "_core" / "array.py", "a") as source:
        source.write("print('edited')\n")
    report = run(*info, cwd=tmp_path)
    assert "edited" in report and "uncompiled" in report


@pytest.mark.parametrize(
    ("platform", "build"),
    [("linux", "cp311-manylinux"), ("macos", "cp311-macosx"), ("windows", "cp311-win_amd64")],
)
def test_cibuildwheel_takes_the_configuration(platform, build):
    words = "-m", "cibuildwheel", "--print-build-identifiers", "--platform", platform
    builds = run(sys.executable, *words)
    assert build in builds and "musl" not in builds and "cp310" not in builds
