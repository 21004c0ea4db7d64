"""Where NumPy's releases give different answers, which of them the installed one gives."""

import numpy as np

_INSTALLED = np.lib.NumpyVersion(np.__version__)

EIG_MAY_BE_REAL = _INSTALLED < "2.5.0.dev0"
COND_TAKES_NAN = _INSTALLED >= "2.5.4"  # before that, it raises
DIGITIZE_REFUSES_NAN = _INSTALLED >= "2.6.0"  # among its edges
UNWRAP_CASTS_FIRST = _INSTALLED >= "2.6.0"  # so that the steps of narrow integers do not wrap
INTERSECTS_MIXED_SIGNS = _INSTALLED >= "2.6.0"  # uint64 and signed ones, not through float64
