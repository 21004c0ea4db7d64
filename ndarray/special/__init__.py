"""Special functions on the device, named as in `scipy.special`. They fuse like any other ufunc.

On the `cpu` device the ufuncs are SciPy's own, so it must be installed. A GPU does not need it.
Complex arguments of `erf`, `gamma` and the like go to SciPy on the host, with a warning.
"""

# fmt: off
# ruff: noqa: I001
from ndarray._base.public import publish as _publish
from ndarray.special._elementwise import (
    beta, betainc, betaincc, betaln, boxcox, chdtr, chdtrc, digamma, ellipe, ellipk, entr, erf,
    erfc, erfcinv, erfcx, erfinv, exp1, expit, expm1, exprel, fdtr, fdtrc, gamma, gammainc,
    gammaincc, gammaln, gammasgn, huber, i0, i0e, i1, i1e, inv_boxcox, j0, j1, k0, k0e, k1, k1e,
    kl_div, log1p, log_expit, log_ndtr, logit, ndtr, ndtri, psi, rel_entr, rgamma, stdtr, xlog1py,
    xlogy, y0, y1,
)
from ndarray.special._exponentials import log_softmax, logsumexp, softmax

__all__ = [
    "beta", "betainc", "betaincc", "betaln", "boxcox", "chdtr", "chdtrc", "digamma", "ellipe",
    "ellipk", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "exp1", "expit", "expm1",
    "exprel", "fdtr", "fdtrc", "gamma", "gammainc", "gammaincc", "gammaln", "gammasgn", "huber",
    "i0", "i0e", "i1", "i1e", "inv_boxcox", "j0", "j1", "k0", "k0e", "k1", "k1e", "kl_div", "log1p",
    "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "ndtr", "ndtri", "psi",
    "rel_entr", "rgamma", "softmax", "stdtr", "xlog1py", "xlogy", "y0", "y1",
]

_publish(globals())
