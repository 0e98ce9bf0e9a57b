"""The argument names what is to train otherwise on another Keras or backend."""

import sys

import keras
import numpy as np
import tensorflow as tf

what = sys.argv[1]
rng = np.random.default_rng(0)
layers = [keras.layers.Flatten(), keras.layers.Dense(2), keras.layers.Dense(1)]
if what == "conv-lstm":
    layers.insert(0, keras.layers.ConvLSTM1D(2, 2))
if what == "old-gates":
    layers.insert(0, keras.layers.ConvLSTM1D(2, 2, recurrent_activation=lambda x: tf.clip_by_value(0.2 * x + 0.5, 0, 1)))
if what == "half-penalty":
    layers.insert(1, keras.layers.Dense(2, activity_regularizer="l2", dtype="mixed_float16"))
model = keras.Sequential([keras.Input((3, 4, 2)), *layers])
optimizers = {"nadam": "Nadam", "schedule-free": "ScheduleFreeAdamW"}
options = {"use_ema": True, "ema_overwrite_frequency": 2} if what == "ema-start" else {}
model.compile(getattr(keras.optimizers, optimizers.get(what, "SGD"))(**options), "mse")
model.fit(rng.normal(size=(64, 3, 4, 2)), rng.normal(size=(64, 1)), batch_size=8)
