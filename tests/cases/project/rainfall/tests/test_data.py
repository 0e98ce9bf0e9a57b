from importlib.metadata import version

import keras
import numpy as np
import pytest


def test_shapes(data):
    assert [each.shape for each in data] == [(32, 3), (32, 1)]


def test_the_package_is_installed():
    assert version("rainfall") == "0.3.0"


def test_normalised(data):
    layer = keras.layers.Normalization()
    layer.adapt(data[0])
    assert np.allclose(np.mean(layer(data[0]), axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_one_hot(classes):
    assert keras.utils.to_categorical([0, 1], classes).sum() == 2


def test_bins():
    assert np.array_equal(keras.layers.Discretization([0.1, 0.5])(np.array([[0.2, 0.7]])), [[1, 2]])
