"""`numpy.linalg` and the array API standard's linear algebra, on matrices and stacks of them.

float32 is computed in float32, where NumPy uses float64, except by `matrix_rank`, `pinv` and
`lstsq`. The functions that can raise `LinAlgError` wait for the device.
"""

from numpy.linalg import LinAlgError

from ndarray._base.public import publish as _publish
from ndarray._numpy.shapes import matrix_transpose
from ndarray.linalg import _gradients as _gradients
from ndarray.linalg._equations import SlogdetResult as _SlogdetResult
from ndarray.linalg._equations import det, inv, slogdet, solve, tensorinv, tensorsolve
from ndarray.linalg._factors import QRResult as _QRResult
from ndarray.linalg._factors import cholesky, qr
from ndarray.linalg._norms import cond, matrix_norm, norm, vector_norm
from ndarray.linalg._products import (
    cross,
    diagonal,
    matmul,
    matrix_power,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from ndarray.linalg._ranks import lstsq, matrix_rank, pinv
from ndarray.linalg._spectra import EighResult as _EighResult
from ndarray.linalg._spectra import EigResult as _EigResult
from ndarray.linalg._spectra import SVDResult as _SVDResult
from ndarray.linalg._spectra import eig, eigh, eigvals, eigvalsh, svd, svdvals

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

_publish(globals(), _EigResult, _EighResult, _SVDResult, _QRResult, _SlogdetResult)
