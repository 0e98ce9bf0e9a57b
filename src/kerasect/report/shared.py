"""Keeping the site's data small."""

from __future__ import annotations

import json
from typing import Any


class Shared:
    """Holds each distinct value once. Calling it gives the number by which to refer to one."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._numbers: dict[str, int] = {}

    def __call__(self, value: Any) -> int:
        key = value if isinstance(value, str) else f"\0{json.dumps(value)}"
        if key not in self._numbers:
            self._numbers[key] = len(self.values)
            self.values.append(value)
        return self._numbers[key]
