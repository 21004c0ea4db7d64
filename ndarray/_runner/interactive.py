"""The runner for code that is already running: `install`, and the IPython extension."""

from __future__ import annotations

import atexit
import builtins
import importlib
import sys
from typing import Any

import ndarray as nd
from ndarray._runner import generators, imports
from ndarray._runner.ownership import script
from ndarray._runner.placement import libraries, rewriting
from ndarray._runner.profiling import ScriptProfile


def install(
    *, device: str | nd.Device | None = None, random: str = "numpy", profile: bool = False
) -> None:
    """From here on, run the calling module's NumPy code as `python -m ndarray run` would.

    Its names for NumPy and for clocks are rebound. Modules that are imported later from its folder
    follow.

    Parameters
    ----------
    device : str or Device
        "auto", the default, puts each array where its work is quicker. A device holds them all.
    random : str
        With "fast", seeded draws are quicker but not NumPy's.
    profile : bool
        Whether a report goes to stderr when the process ends.

    Raises
    ------
    DeviceError
        If there is no such device.
    """
    if random not in ("numpy", "fast"):
        raise nd.errors.ArgumentError(f"random must be 'numpy' or 'fast', not {random!r}")
    is_placed = _install(sys._getframe(1).f_globals, device).is_placed
    generators.mode.is_fast = random == "fast"
    if profile:
        report = ScriptProfile(is_placed).report
        atexit.register(lambda: print(f"\n{report()}", file=sys.stderr))


def _install(namespace: dict[str, Any], device: str | nd.Device | None) -> imports.StandIns:
    stand_ins = imports.install(device)
    script.add_namespace(namespace)
    stand_ins.rebind(namespace)
    return stand_ins


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext ndarray`: `install` for the cells, and the magic `%%ndarray.profile`."""
    stand_ins = _install(shell.user_global_ns, None)
    if stand_ins.is_placed:
        vars(builtins)[rewriting.CALLEE] = libraries.callee  # where `%reset` leaves it
        shell.ast_transformers.append(rewriting.Calls())
    timing = importlib.import_module("IPython.core.magics.execution")
    stand_ins.rebind_clocks(vars(timing))

    def profile(line: str, cell: str) -> None:
        """Run the cell, and print its kernels, transfers and host fallbacks by line."""
        nd.eval()
        profiled = ScriptProfile(stand_ins.is_placed)
        try:
            shell.run_cell(cell)
            print(profiled.report())
        finally:
            profiled.close()

    shell.register_magic_function(profile, "cell", "ndarray.profile")


for _public in (install, load_ipython_extension):
    _public.__module__ = "ndarray"
