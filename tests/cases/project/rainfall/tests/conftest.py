import pytest
import rainfall


@pytest.fixture(scope="session")
def data():
    return rainfall.readings()
