"""What each declared revision covers. `nox -s confirm` runs this, to confirm today's code."""

import ast
import json
from pathlib import Path

from kerasect.text import digest

ROOT = Path(__file__).parents[1]
CONFIRMED = ROOT / "tests" / "confirmed.json"
CODE = {
    "probekit": ["probes/probekit.py"],
    "measuring": [
        "src/kerasect/inside/*.py",
        "src/kerasect/inside/[!t]*/*.py",
        "src/kerasect/inside/testing/*.py",
        "src/kerasect/running/**/*.py",
        "src/kerasect/results/signature.py",
        "src/kerasect/model/probe.py",
        "src/kerasect/backends/*.py",
    ],
    "recording": ["src/kerasect/inside/tra*/*.py"],
    "resolving": [
        "src/kerasect/environments/resolve.py",
        "src/kerasect/environments/solver.py",
        "src/kerasect/index/uv.py",
        "src/kerasect/backends/*.py",
    ],
}


def fingerprints(root=ROOT):
    """A hash of the text under each revision, by the revision's place in revisions.toml."""
    texts = {
        f"code.{name}": [path.read_text() for each in patterns for path in sorted(root.glob(each))]
        for name, patterns in CODE.items()
    }
    for path in root.glob("probes/*.py"):
        if path.stem != "probekit":
            texts[f"probes.{path.stem}"] = [path.read_text()]
    for name in (
        "traces/readings.py",
        "traces/comparing.py",
        "training/recorder.py",
        "training/sketches.py",
    ):
        texts["probes.parity"] += [
            path.read_text() for path in root.glob(f"src/kerasect/inside/{name}")
        ]
    for path in sorted(root.glob("probes/parity_features/*.py")):
        shared = path.read_text()
        for node in ast.parse(shared).body if path.stem[0] != "_" else ():
            if isinstance(node, ast.FunctionDef) and node.name[0] != "_":
                own = ast.get_source_segment(path.read_text(), node)
                texts[f"variants.parity.{node.name}"] = [own]
                shared = shared.replace(own, "")
        texts["probes.parity"].append(" ".join(shared.split()))
    return {name: digest(own) for name, own in sorted(texts.items())}


if __name__ == "__main__":
    CONFIRMED.write_text(json.dumps(fingerprints(), indent=1) + "\n")
