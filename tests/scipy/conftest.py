import pytest

import ndarray as nd

pytest.register_assert_rewrite("tests.scipy.comparing")


@pytest.fixture
def cpu():
    with nd.Device("cpu"):
        yield
