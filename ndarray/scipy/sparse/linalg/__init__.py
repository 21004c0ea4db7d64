"""`scipy.sparse.linalg`: linear operators, and solvers for them and for sparse matrices."""

from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.sparse.linalg._direct import norm, spsolve
from ndarray.scipy.sparse.linalg._krylov import bicgstab, cg, gmres
from ndarray.scipy.sparse.linalg._lanczos import eigsh
from ndarray.scipy.sparse.linalg._least_squares import lsqr
from ndarray.scipy.sparse.linalg._operators import LinearOperator, aslinearoperator

__all__ = [
    "LinearOperator", "aslinearoperator", "bicgstab", "cg", "eigsh", "gmres", "lsqr", "norm",
    "spsolve",
]  # fmt: skip

__getattr__ = _complete(globals())
