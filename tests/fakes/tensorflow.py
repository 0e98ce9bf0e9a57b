"""Just enough TensorFlow for the harness: devices, a strategy, and its way of finding Keras."""

import collections
import contextlib
import importlib
import importlib.util
import os
import types
from pathlib import Path

import numpy

__version__ = "VERSION"
if __version__ == "2.14.0" and numpy.__version__.startswith("2"):
    raise ImportError("built for numpy 1")

IMPORTED_IN = os.getpid()
_keras_name = "tf_keras" if os.environ.get("TF_USE_LEGACY_KERAS") == "1" else "keras"
if _spec := importlib.util.find_spec("keras"):
    __path__.insert(0, str(Path(_spec.origin).parent / "_tf_keras"))  # noqa: F821
with contextlib.suppress(ImportError):
    importlib.import_module(f"{_keras_name}.src.optimizers")

constant = float
Device = collections.namedtuple("Device", "name device_type")
splits = {}


def __getattr__(name):
    if name == "keras":
        return importlib.import_module(_keras_name)
    raise AttributeError(name)


def _physical(device_type=None):
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "-1")
    gpus = 0 if visible == "-1" or "NO_DRIVER" in os.environ else len(visible.split(","))
    count = gpus if device_type == "GPU" else 1
    return [Device(f"/physical_device:{device_type}:{n}", device_type) for n in range(count)]


def _logical(device_type):
    count = len(splits.get(device_type, _physical(device_type)))
    return [Device(f"/device:{device_type}:{n}", device_type) for n in range(count)]


def matmul(one, other):
    if trouble := os.environ.get("BAD_CARD"):
        raise RuntimeError(trouble)
    return 8


device = contextlib.nullcontext
ones = reduce_mean = lambda value: value


def _grow(device, enable):
    if "GPU" in splits:
        raise ValueError("Cannot set memory growth on device when virtual devices configured")


def _split(device, parts):
    if any((part is None) == (device.device_type == "GPU") for part in parts):
        raise ValueError("memory_limit is required on GPUs, and rejected on CPUs")
    splits[device.device_type] = parts


config = types.SimpleNamespace(
    PhysicalDevice=Device,
    LogicalDeviceConfiguration=lambda memory_limit=None: memory_limit,
    list_physical_devices=_physical,
    get_visible_devices=_physical,
    list_logical_devices=_logical,
    set_logical_device_configuration=_split,
    experimental=types.SimpleNamespace(set_memory_growth=_grow),
)
sysconfig = types.SimpleNamespace(get_build_info=lambda: {"cuda_version": "12.5"})


class MirroredStrategy:
    def __init__(self, devices=None):
        devices = devices or [device.name for device in _logical("GPU") or _logical("CPU")]
        self.num_replicas_in_sync = len(set(devices))
        self.extended = types.SimpleNamespace(worker_devices=devices)

    def run(self, function):
        for _ in range(self.num_replicas_in_sync):
            function()


distribute = types.SimpleNamespace(MirroredStrategy=MirroredStrategy)
