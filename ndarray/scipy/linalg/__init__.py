"""`scipy.linalg`: factorisations, linear equations and the matrix exponential.

The `overwrite_` arguments only give permission, and no input is ever overwritten.
"""

# fmt: off
# ruff: noqa: I001
from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.linalg._banded import solve_banded
from ndarray.scipy.linalg._equations import (
    cho_factor, cho_solve, cholesky, det, inv, lu_factor, lu_solve, solve, solve_triangular,
)
from ndarray.scipy.linalg._exponential import expm
from ndarray.scipy.linalg._spectra import (
    eig, eigh, eigvals, eigvalsh, lstsq, norm, pinv, qr, svd, svdvals,
)

__all__ = [
    "cho_factor", "cho_solve", "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "expm",
    "inv", "lstsq", "lu_factor", "lu_solve", "norm", "pinv", "qr", "solve", "solve_banded",
    "solve_triangular", "svd", "svdvals",
]

__getattr__ = _complete(globals())
