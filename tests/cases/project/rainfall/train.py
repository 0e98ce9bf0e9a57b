"""Writes models/rain.keras."""
import rainfall

model = rainfall.network()
model.compile("sgd", rainfall.gap)
model.save("rain.keras")
