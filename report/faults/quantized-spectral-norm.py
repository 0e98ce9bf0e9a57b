"""A quantized model with SpectralNormalization is saved, but cannot be loaded."""

import keras

wrapped = keras.layers.SpectralNormalization(keras.layers.Dense(1))
model = keras.Sequential([keras.Input((1,)), wrapped])
model.quantize("int8")
model.save("model.keras")
keras.models.load_model("model.keras")
