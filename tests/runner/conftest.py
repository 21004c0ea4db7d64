import textwrap

import pytest

from tests.checks import python


@pytest.fixture
def run(tmp_path):
    """Runs some code as main.py, with other modules beside it."""

    def run(code, *arguments, device="cuda:0", options=(), modules=None, **environment):
        for name, text in {"main.py": code, **(modules or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        script = tmp_path / "main.py"
        options = *options, *(("--device", device) if device else ())
        return python("-m", "ndarray", "run", *options, script, *arguments, **environment)

    return run
