"""The signs of features in files of settings and in saved models."""

from __future__ import annotations

import contextlib
import json
import mmap
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kerasect.advice.known_faults import catalogue
from kerasect.text import MEGABYTE

SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin")
MAX_BYTES = 5 * MEGABYTE
_MAX_CONFIG = 50 * MEGABYTE
_OFF = (None, False, 0, "auto")
_WRITTEN_OFF = re.compile(r"(?i)null|none|~|false|no|off|0+\.?0*|auto")
_VALUE = re.compile(r"""[-:=,\[] *+["'@]?(?:\w++\.)*+(\w++)["']? *+(?=$|[,\]}])""")
_OUR_REPORT = '{"$schema":"results.schema.json"'


def is_off(name: object, value: object) -> bool:
    """Whether this value of an argument leaves its feature unused."""
    return value in _OFF or (name == "steps_per_execution" and value in (1, "1"))


def in_text(text: str) -> dict[str, list[int]]:
    """Return the lines that use each feature, in YAML, JSON, TOML, INI or gin alike."""
    found: dict[str, list[int]] = defaultdict(list)
    if text.startswith(_OUR_REPORT) or not any(map(text.__contains__, catalogue().stems)):
        return found
    for number, line in enumerate(text.split("\n"), 1):
        code = re.sub(r"(^|\s)#.*", "", line)
        for name, value in re.findall(r"""\b(\w++)["']? *+[:=](?= *+["']?([\w.~]*+))""", code):
            is_set = not (_WRITTEN_OFF.fullmatch(value) or is_off(name, value))
            if is_set and (word := catalogue().need_of_keyword(name)):
                found[word].append(number)
        # A name counts as a whole value, and not as a word in a sentence.
        for value in _VALUE.findall(code):
            if word := catalogue().need_of_text(value):
                found[word].append(number)
    return found


def in_model(path: Path) -> dict[str, list[int]]:
    """Return the features of a .keras or HDF5 model, each at line 1."""
    if path.suffix.lower() != ".keras":
        return _in_configs(_configs_in_hdf5(path))
    with zipfile.ZipFile(path) as archive, archive.open("config.json") as config:
        return _in_configs([json.loads(config.read(_MAX_CONFIG))])


def _configs_in_hdf5(path: Path) -> list[Any]:
    """Return the model's configurations, which Keras keeps in the file as plain JSON."""
    configs = []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while start := re.compile(rb'\{"(?:class_name|loss|module)": ').search(data, end):
            stop = data.find(b"\0", start.start(), start.start() + _MAX_CONFIG)
            end = stop if stop > 0 else len(data)
            with contextlib.suppress(ValueError):
                text = data[start.start() : end].decode("utf-8", "replace")
                configs.append(json.JSONDecoder().raw_decode(text)[0])
    return configs


def _in_configs(configs: list[Any]) -> dict[str, list[int]]:
    found = {}
    for table in _tables(configs):
        own = table["config"] if isinstance(table.get("config"), dict) else {}
        signs = {str(table.get("class_name"))}
        signs |= {key for key, value in table.items() if not is_off(key, value)}
        signs |= {str(table.get(key)) for key in ("dtype", "name", "reduction")}
        is_odd = own.get("dtype") in ("string", "bool") or own.get("sparse")
        if is_odd and table.get("class_name") == "InputLayer":
            signs.add("strings")
        # The saved value of jit_compile is what "auto" became.
        for word in catalogue().needs_named(signs - {"jit_compile"}):
            if not catalogue().needs[word].is_safe_with(own):
                found[word] = [1]
    return found


def _tables(value: Any) -> Iterator[dict[str, Any]]:
    waiting = [value]
    for item in waiting:
        if isinstance(item, dict):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
