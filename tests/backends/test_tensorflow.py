import pytest

from kerasect.backends import BACKENDS
from kerasect.backends.tensorflow import for_keras_3


@pytest.mark.parametrize(
    ("version", "wheel"),
    [
        ("2.13.1", "tensorflow"),
        ("2.15.0", "tensorflow"),
        ("2.15.0.post1", "tensorflow[and-cuda]"),
        ("2.18.0", "tensorflow[and-cuda]"),
    ],
)
def test_cuda_comes_from_wheels_where_that_works(version, wheel):
    assert BACKENDS["tensorflow"].wheels(version, gpu=True) == [wheel]


def test_the_usual_release_is_tried_first_and_keras_2s_never():
    listed = ["2.15.1", "2.16.2", "2.18.0", "2.20.0"]
    assert for_keras_3(listed) == ["2.18.0", "2.20.0", "2.16.2"]
