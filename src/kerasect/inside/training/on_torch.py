"""The recorder on PyTorch, which computes eagerly and has a process for each replica."""

from __future__ import annotations

import importlib
from typing import Any

from .backend import Backend

group: Any = importlib.import_module("torch.distributed")


class Torch(Backend):
    """The `Backend` for PyTorch."""

    def copies(self, variable: Any) -> list[Any]:
        """Every process must ask for the same variables in the same order."""
        if not (group.is_available() and group.is_initialized()):
            return []
        each = [None] * group.get_world_size()
        group.all_gather_object(each, self.read(variable))
        return each


BACKEND = Torch
