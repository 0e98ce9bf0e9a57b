"""An ELU's activity regularizer does not survive saving."""

import keras

penalised = keras.layers.ELU(activity_regularizer=keras.regularizers.L1())
keras.Sequential([keras.Input((1,)), penalised]).save("model.keras")
assert keras.models.load_model("model.keras").layers[0].activity_regularizer is not None
