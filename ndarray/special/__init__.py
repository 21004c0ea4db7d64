"""Special functions on the device, named as in `scipy.special`. They fuse like any other ufunc.

On the `cpu` device the ufuncs are SciPy's own, so it must be installed. A GPU does not need it.
"""

# fmt: off
# ruff: noqa: I001
from ndarray._base.public import publish as _publish
from ndarray.special._elementwise import (
    betainc, betaincc, betaln, chdtr, chdtrc, digamma, entr, erf, erfc, erfcinv, erfcx, erfinv,
    expit, fdtr, fdtrc, gamma, gammainc, gammaincc, gammaln, i0, i0e, i1, i1e, log_expit, log_ndtr,
    logit, ndtr, ndtri, psi, rel_entr, stdtr, xlog1py, xlogy,
)
from ndarray.special._exponentials import log_softmax, logsumexp, softmax

__all__ = [
    "betainc", "betaincc", "betaln", "chdtr", "chdtrc", "digamma", "entr", "erf", "erfc", "erfcinv",
    "erfcx", "erfinv", "expit", "fdtr", "fdtrc", "gamma", "gammainc", "gammaincc", "gammaln", "i0",
    "i0e", "i1", "i1e", "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "ndtr",
    "ndtri", "psi", "rel_entr", "softmax", "stdtr", "xlog1py", "xlogy",
]

_publish(globals())
