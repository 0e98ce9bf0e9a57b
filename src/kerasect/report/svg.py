"""A picture of the main table: features against ranges of Keras releases."""

from __future__ import annotations

from html import escape

from kerasect.model.outcomes import BACKEND_TITLES, DEVICE_KINDS
from kerasect.repairs import SUFFIX
from kerasect.report import states
from kerasect.report.contents import Contents
from kerasect.report.states import State
from kerasect.text import clip, printable

_LEFT, _TOP, _WIDTH, _HEIGHT = 214, 68, 54, 22
# Blue and orange, each with its own sign, so that colour is never needed.
_FILLS: dict[State, str] = {
    **dict.fromkeys(states.WRONG, "#fde3c4"),
    "silent": "#f0a04b",
    "unavailable": "#e3e6ea",
    "unmeasured": "#f7f8f9",
    "works": "#d6e9fb",
}


def render(contents: Contents) -> str:
    backend = contents.backends[0]
    tables = {kind: contents.grid.summary(backend, kind) for kind in contents.kinds}
    kind = next((kind for kind in tables if tables[kind][0]), contents.kinds[0])
    names, rows = tables[kind]
    shown = [[states.worst(part.state for part in cell) for cell in cells] for _, cells in rows]
    used = [state for state in states.WORDS if any(state in line for line in shown)]
    width = max(640, _LEFT + _WIDTH * len(names) + 12, 12 + 150 * len(used))
    height = _TOP + _HEIGHT * len(rows) + 40
    title = f"Keras on {BACKEND_TITLES[backend]}, training on several {DEVICE_KINDS[kind]}"
    parts = [
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        _text(12, 22, title, "start", 14),
    ]
    for x, name in enumerate(names):
        words = name.replace(SUFFIX, "").replace(" to ", "\u2013 ").split()
        lines = [*words, *([SUFFIX] if SUFFIX in name else [])][::-1]
        middle = _LEFT + _WIDTH * x + _WIDTH // 2 - 1
        parts += [_text(middle, _TOP - 6 - 13 * y, each, size=11) for y, each in enumerate(lines)]
    for y, ((row, _), line) in enumerate(zip(rows, shown, strict=True)):
        parts.append(_text(_LEFT - 8, _TOP + _HEIGHT * y + 15, clip(row.title, 34), "end"))
        parts += [_tile(_LEFT + _WIDTH * x, _TOP + _HEIGHT * y, s) for x, s in enumerate(line)]
    for x, state in enumerate(used):
        parts.append(_tile(12 + 150 * x, height - 29, state))
        parts.append(_text(70 + 150 * x, height - 14, states.WORDS[state], "start"))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    head += f' viewBox="0 0 {width} {height}"'
    return (
        f'{head} role="img" font-family="sans-serif" fill="#1b1f24">\n<title>{title}</title>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _tile(x: int, y: int, state: State) -> str:
    size = f'width="{_WIDTH - 2}" height="{_HEIGHT - 2}"'
    box = f'<rect x="{x}" y="{y}" {size} rx="3" fill="{_FILLS[state]}"/>'
    return box + _text(x + _WIDTH // 2 - 1, y + 15, states.SIGNS[state])


def _text(x: int, y: int, text: str, anchor: str = "middle", size: int = 12) -> str:
    style = f'text-anchor="{anchor}" font-size="{size}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(printable(text))}</text>'
