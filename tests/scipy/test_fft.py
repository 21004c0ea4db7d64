"""Fourier, cosine and sine transforms against SciPy's."""

import functools
import itertools

import pytest

from tests.scipy import comparing
from tests.scipy.comparing import cases, errors, noise

agree = functools.partial(comparing.agree, "fft")
INPUTS = {
    "a": noise((6, 7)),
    "f": noise((6, 7), "float32"),
    "z": noise((6, 7), "complex128"),
    "n": noise((6, 7), "int8"),
}


@cases("""
    fft(n, 9, 0, "ortho", True, 2), ifft(z), rfft(f), irfft(z, 5), hfft(z), ihfft(a), fft(f.astype("f2"))
    fftn(a, (4,)), ifftn(z, (-1, 9)), rfftn(f, axes=0), irfftn(z), fftn(a, 3, 1), fftn(a, axes=())
    fft2(f), ifft2(z, (3, 3)), rfft2(a), irfft2(z, workers=-1), fftshift(a), fftfreq(5, 2), rfftfreq(4)
    * dctn(a), idct(a, norm="ortho")
    dct(f, 1), dst(f, 1, 9, 0), dct(n, 4, 3), idst(z, 3), idctn(f, s=(4, 9)), dstn(a, 4, axes=[0]), idstn(a)
""")
def test_results(device, expression):
    agree(expression, 16, **INPUTS)


@pytest.mark.parametrize("name", ["dct", "dst", "idct", "idst"])
def test_every_type_norm_and_parity(cpu, name):
    norms = None, "ortho", "forward"
    for kind, norm, orthogonalize, n in itertools.product(
        (1, 2, 3, 4), norms, (None, True, False), (1, 2, 5, 8)
    ):
        if (kind, n, name[-3:]) != (1, 1, "dct"):
            agree(
                f"{name}(x, {kind}, norm={norm!r}, orthogonalize={orthogonalize})",
                16,
                x=noise((3, n)),
            )


@errors("""
    fft(a, 0); fft(a, axis=2); fft(a, norm="unit"); rfft(z); fftn(a, (1, 2, 3)); fftn(a, axes=(0, 0))
    fftn(a, (2, 2), 0); dct(a, 5); dct(a, n=0); dct(a, norm="unit"); dstn(a, axes=2)
""")
def test_errors(expression):
    agree(expression, raises=True, **INPUTS)
