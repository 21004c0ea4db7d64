"""The real NVRTC compiles every family of kernels for every card."""

import re

import pytest

import ndarray as nd
from ndarray.cuda import _jit
from ndarray.cuda._target import Target
from tests.backends.kernel_families import FAMILIES
from tests.simulator.cards import CARDS

pytestmark = pytest.mark.exhaustive


def target(name):
    return Target(*nd.cuda.properties()._replace(**CARDS[name]._asdict()))


@pytest.mark.parametrize("name", CARDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_real_nvrtc_compiles(family, name, request):
    card = target(name)
    sources = FAMILIES[family](card)
    assert sources
    request.getfixturevalue("real_nvrtc")
    for source in sources:
        cubin = _jit.compile_cubin(source, card.architecture, _jit.OPTIONS, _jit.kernel_headers())
        assert cubin.startswith(b"\x7fELF")


def test_the_families_leave_out_no_header_and_no_template():
    headers = _jit.kernel_headers()
    cards = target("A100"), target("H100")
    text = "".join(source for make in FAMILIES.values() for card in cards for source in make(card))
    assert _jit._included(text, headers).keys() == headers.keys()
    structs = re.findall(r"^struct (\w+)[^;]*?\{$(.*?)^\};", "".join(headers.values()), re.M | re.S)
    runnable = {name for name, body in structs if "void run() const" in body}
    assert len(runnable) > 30 and runnable <= set(re.findall(r"using Kernel = (\w+)", text))
