"""A picture of the matrix: Keras minors against probes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from html import escape

from kerasect.model.outcomes import BACKEND_TITLES, DEVICE_KINDS, FAULTY, CellOutcome
from kerasect.results import summary
from kerasect.results.summary import Verdict
from kerasect.scripts import about
from kerasect.text import printable, version_order

_LEFT, _TOP, _WIDTH, _HEIGHT = 104, 58, 38, 26
# Blue and orange, each with its own sign, so that colour is never needed.
_LOOKS = {
    "pass": ("#d6e9fb", "✓", "pass"),
    "fail": ("#f5b877", "✕", "fail"),
    "other": ("#e9ecef", "\u2013", "no verdict"),
}


def render(verdicts: Sequence[Verdict]) -> str:
    backend = min((verdict.record.backend for verdict in verdicts), key=list(BACKEND_TITLES).index)
    verdicts = [verdict for verdict in verdicts if verdict.record.backend == backend]
    kind = min((verdict.record.devices for verdict in verdicts), key=list(DEVICE_KINDS).index)
    outcomes: dict[tuple[str, str], list[CellOutcome]] = defaultdict(list)
    for verdict in verdicts:
        record = verdict.record
        counts = record.probe not in about.built_in() or about.built_in()[record.probe].counts
        ran = verdict.outcome not in ("unresolvable", "broken", "error")
        if (
            record.devices == kind
            and counts
            and ran
            and not record.variant
            and (record.replicas > 1 or not record.built_in)
        ):
            major, minor = (*version_order(record.keras)[0].release, 0)[:2]
            own = "2.x" if major == 2 else f"{major}.{minor}"
            column = "tf-keras" if record.api == "tf-keras" else own
            outcomes[record.probe, column].append(verdict.outcome)
    probes = sorted({probe for probe, _ in outcomes}, key=about.probe_order)
    columns = sorted(
        {column for _, column in outcomes}, key=lambda c: (c == "tf-keras", version_order(c))
    )
    width, height = max(560, _LEFT + _WIDTH * len(columns) + 20), _TOP + _HEIGHT * len(probes) + 38
    title = f"Keras on two or more {DEVICE_KINDS[kind]}: "
    title += f"the worst result on any {BACKEND_TITLES[backend]}"
    parts = [
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        _text(12, 22, title, "start", 14),
    ]
    for x, column in enumerate(columns):
        parts.append(
            _text(
                _LEFT + _WIDTH * x + _WIDTH // 2 - 1 + 6 * (column == "tf-keras"), _TOP - 8, column
            )
        )
    for y, probe in enumerate(probes):
        parts.append(_text(_LEFT - 8, _TOP + _HEIGHT * y + 17, probe[:14], "end"))
        for x, column in enumerate(columns):
            if found := outcomes.get((probe, column)):
                worst = summary.worst(found)
                look = "pass" if worst == "pass" else "fail" if worst in FAULTY else "other"
                parts.append(_tile(_LEFT + _WIDTH * x, _TOP + _HEIGHT * y, look))
    for x, (look, (_, _, name)) in enumerate(_LOOKS.items()):
        parts += [
            _tile(_LEFT + 100 * x, height - 31, look),
            _text(_LEFT + 100 * x + 42, height - 15, name, "start"),
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    head += f' viewBox="0 0 {width} {height}"'
    return (
        f'{head} role="img" font-family="sans-serif">\n<title>{title}</title>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _tile(x: int, y: int, look: str) -> str:
    fill, sign, _ = _LOOKS[look]
    box = (
        f'<rect x="{x}" y="{y}" width="{_WIDTH - 2}" height="{_HEIGHT - 2}" rx="3" fill="{fill}"/>'
    )
    return box + _text(x + _WIDTH // 2 - 1, y + 17, sign, size=13)


def _text(x: int, y: int, text: str, anchor: str = "middle", size: int = 12) -> str:
    style = f'text-anchor="{anchor}" font-size="{size}" fill="#1b1f24"'
    return f'<text x="{x}" y="{y}" {style}>{escape(printable(text))}</text>'
