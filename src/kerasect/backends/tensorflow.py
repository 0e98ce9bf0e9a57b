"""TensorFlow as a backend."""

from __future__ import annotations

import platform
import sys
from typing import TYPE_CHECKING, ClassVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kerasect.backends.base import Backend
from kerasect.text import version_order

if TYPE_CHECKING:
    from kerasect.model.combination import Lock
    from kerasect.model.outcomes import Api

# It runs every Keras 3, and the default suite installs it.
_USUAL = "2.18.0"
# `and-cuda` is absent before 2.14, and cannot be installed at 2.14.0 and 2.15.0.
_WITH_CUDA = SpecifierSet(">=2.14.1,!=2.15.0")
_FIRST_WITH_KERAS_3 = Version("2.16.dev0")


class TensorFlow(Backend):
    """The `Backend` for TensorFlow, under Keras 3, Keras 2 or tf-keras."""

    name = "tensorflow"
    title = "TensorFlow"
    aliases = ("tf",)
    distributions = (
        "tensorflow-cpu",
        "tensorflow-gpu",
        "tensorflow-intel",
        "tensorflow-macos",
        "tensorflow-base",
        "tf-nightly",
        "tf-nightly-cpu",
    )
    nightly = "tf-nightly"
    branches_early = True
    oldest = "2.10.0"
    replicas_come_from = "tf.distribute.MirroredStrategy"
    script_devices = (
        'cpu = tf.config.list_physical_devices("CPU")[0]\n'
        "parts = [tf.config.LogicalDeviceConfiguration()] * {replicas}\n"
        "tf.config.set_logical_device_configuration(cpu, parts)"
    )
    script_strategy = (
        'strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))'
    )
    script_scope = "strategy.scope()"
    brings_keras = True
    splits_a_gpu = True
    gpu_platforms = ("linux-x86_64",)
    undeclared: ClassVar = {"<2.14.1": "numpy<2"}
    health_check = (
        b"import tensorflow as tf\nimport keras\n\n"
        b"assert float(keras.activations.relu(tf.constant(1.0) + 1)) == 2\n"
    )

    def wheels(self, version: str | None, gpu: bool) -> list[str]:
        full = "tf-nightly" if version and ".dev" in version else "tensorflow"
        if gpu:
            with_cuda = version and _WITH_CUDA.contains(version, prereleases=True)
            return [f"{full}[and-cuda]" if with_cuda else full]
        has_cpu_wheel = platform.machine() in ("x86_64", "AMD64") and sys.platform != "darwin"
        return [f"{full}-cpu", full] if has_cpu_wheel else [full]

    def variables(self, api: Api, gpu: bool) -> dict[str, str]:
        return {"TF_USE_LEGACY_KERAS": "1" if api == "tf-keras" else ""}

    def slow_to_compile(self, lock: Lock) -> tuple[str, ...]:
        return tuple(f"tensorflow/{part}" for part in ("python/ops", "python/keras", "_api"))

    def imports_alone(self, lock: Lock) -> bool:
        keras, own = (version_order(lock.version(name))[0] for name in ("keras", "tensorflow"))
        return keras.major >= 3 and own >= _FIRST_WITH_KERAS_3


def for_keras_3(releases: list[str]) -> list[str]:
    """Those of its releases that run Keras 3, with the usual one first."""
    fit = [version for version in releases if runs_keras_3(version)] or releases
    return [version for version in dict.fromkeys([_USUAL, fit[-1], *fit]) if version in fit]


def runs_keras_3(version: str) -> bool:
    """Whether a release of TensorFlow comes with Keras 3."""
    return Version(version) >= _FIRST_WITH_KERAS_3


BACKEND = TensorFlow()
