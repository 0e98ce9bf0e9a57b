import keras
import numpy as np
import pytest
import rainfall


@pytest.mark.parametrize("activation", ["relu", "tanh", "gelu", "selu"])
def test_builds(activation, data):
    assert rainfall.network(activation)(data[0]).shape == (32, 1)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_learns(optimizer, data):
    model = rainfall.network("tanh")
    model.compile(optimizer, "mse")
    losses = model.fit(*data, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_the_loss():
    assert float(rainfall.gap(3.0, 1.0)) == 2


@pytest.mark.parametrize("metric", ["MeanAbsoluteError", "RootMeanSquaredError"])
def test_metrics(metric, data):
    assert float(getattr(keras.metrics, metric)()(data[1], data[1] + 1)) == pytest.approx(1)


def test_size():
    assert rainfall.network().count_params() == 21


def test_round_trip(tmp_path, data):
    model = rainfall.network()
    model.save(tmp_path / "new.keras")
    assert np.allclose(keras.models.load_model(tmp_path / "new.keras")(data[0]), model(data[0]))


def test_the_saved_model_loads(data):
    assert rainfall.trained()(data[0]).shape == (32, 1)


def test_a_list_of_metrics_by_name():
    model = rainfall.network()
    model.compile("sgd", "mse", metrics=["mae"])
    assert model.metrics_names == ["loss", "compile_metrics"]
