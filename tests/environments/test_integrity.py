import math
import time

from kerasect.environments import integrity


def entry(tmp_path):
    files = tmp_path / "files"
    files.mkdir()
    (files / "a.py").write_text("1")
    (tmp_path / "ready.json").write_text("{}")
    integrity.write_manifest(files, linked=False)
    return files


def test_a_comparison_serves_only_the_runs_that_ended_before_it_began(tmp_path):
    files, checks = entry(tmp_path), integrity.Checks()
    earlier = time.monotonic()
    assert checks.intact({files: earlier})
    (files / "a.py").write_text("22")
    assert checks.intact({files: earlier})
    assert not checks.intact({files: time.monotonic()})
    assert not checks.intact({files: -math.inf})


def test_a_run_that_ends_during_a_comparison_gets_another(tmp_path, monkeypatch):
    files, checks, ended = entry(tmp_path), integrity.Checks(), []
    compare = integrity.intact

    def overtaken(files):
        found = compare(files)
        (files / "a.py").write_text("22")
        ended.append(time.monotonic())
        return found

    monkeypatch.setattr(integrity, "intact", overtaken)
    assert checks.intact({files: -math.inf})
    assert not checks.intact({files: ended[0]})


def test_every_spoiled_entry_is_dropped(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (entry(tmp_path / name) / "new.py").touch()
    assert not integrity.Checks().intact({tmp_path / name / "files": -math.inf for name in "ab"})
    assert not list(tmp_path.glob("*/ready.json"))
