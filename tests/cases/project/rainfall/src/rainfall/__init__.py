"""A small project, as a user of `kerasect upgrade` would have one."""
from pathlib import Path

import keras
import numpy as np

TOP = Path(__file__).parents[2]


@keras.saving.register_keras_serializable("rainfall")
def gap(wanted, seen):
    return keras.ops.abs(wanted - seen)


def readings():
    table = np.loadtxt(TOP / "data/readings.csv", "float32", delimiter=",", skiprows=1)
    return table[:, :3], table[:, 3:]


def network(activation="relu"):
    layers = [keras.layers.Dense(4, activation), keras.layers.Dense(1)]
    return keras.Sequential([keras.Input((3,)), *layers])


def trained():
    return keras.models.load_model(TOP / "models/rain.keras")
