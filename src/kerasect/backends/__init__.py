"""The libraries that Keras computes with."""

from kerasect.backends.base import Backend
from kerasect.backends.jax import Jax
from kerasect.backends.tensorflow import TensorFlow
from kerasect.backends.torch import Torch
from kerasect.model.outcomes import BackendName

BACKENDS: dict[BackendName, Backend] = {"tensorflow": TensorFlow(), "jax": Jax(), "torch": Torch()}
