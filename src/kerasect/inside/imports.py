"""Deciding which Keras is imported, and when."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _TfKerasAlias(MetaPathFinder, Loader):
    """Answers `import keras` with tf_keras."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name.partition(".")[0] != "keras":
            return None
        real = sys.modules.get(f"tf_{name}")
        spec = real.__spec__ if real else importlib.util.find_spec(f"tf_{name}")
        return ModuleSpec(name, self, origin=spec.origin) if spec else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"tf_{module.__name__}")


def alias_keras_to_tf_keras() -> None:
    """TF_USE_LEGACY_KERAS moves `tf.keras` only; this moves `import keras` with it."""
    if not any(isinstance(finder, _TfKerasAlias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TfKerasAlias())


class _Watcher(MetaPathFinder):
    """Calls back when one module has been imported."""

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name = name
        self._callback = callback
        self._searching = False

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_call(module: ModuleType) -> None:
                execute(module)
                self._callback(sys.modules[name])

            loader.exec_module = execute_then_call
        return spec


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """A script may set variables before its imports, so we must not import ahead of it."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, callback))


class _Before(MetaPathFinder):
    """Calls back when one module is about to be imported."""

    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name = name
        self._callback = callback

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == self._name:
            self._callback()


def before_import(name: str, callback: Callable[[], None]) -> None:
    sys.meta_path.insert(0, _Before(name, callback))


def preload(*names: str) -> None:
    """For a fork server: import what Keras will, as far as this release of the backend has it."""
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def backend_module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}_backend")
