"""The code in docs/plugins.md, installed as a plugin and used."""

import re
import runpy
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from streamad.plugins import registry

PAGE = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
TUTORIAL = ("pyproject.toml", "streamad_nearest.py", "test_nearest.py")


@pytest.fixture(autouse=True)
def installed(folder, monkeypatch):
    for name, code in FILES.items():
        (folder / name).write_text(code)
    points = tomllib.loads(FILES["pyproject.toml"])["project"]["entry-points"]["streamad"]
    points |= {name: f"streamad_{name}" for name in ("counter", "sqlite", "pairs", "threshold")}
    metadata = folder / "tutorial-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: tutorial\nVersion: 1\n")
    lines = (f"{name} = {module}" for name, module in points.items())
    (metadata / "entry_points.txt").write_text("\n".join(["[streamad]", *lines]))
    monkeypatch.syspath_prepend(folder)
    registry.cache_clear()
    yield
    registry.cache_clear()


def test_the_tutorial_is_short_and_its_test_passes():
    assert sum(FILES[name].count("\n") for name in TUTORIAL) < 50
    runpy.run_path("test_nearest.py")["test_nearest"]()


def test_the_tutorials_folder_builds_as_pip_would_build_it(folder):
    pytest.importorskip("setuptools", "70.1")
    (project := folder / "project").mkdir()
    for name in TUTORIAL:
        (project / name).write_text(FILES[name])
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=project, check=True)
    with ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        assert "streamad_nearest.py" in wheel.namelist()


def test_the_source_and_the_sink_resume(cli, configure):
    configure(name="readings", model={"detector": "nearest"})
    for total in (2500, 3000):
        outcome = cli("run", "--source", f"counter://{total}", "--sink", "sqlite://results.db")
        assert outcome.status == 0, outcome.err
    with closing(sqlite3.connect("results.db")) as database:
        assert database.execute("SELECT count(*) FROM results").fetchone() == (3000,)


def test_the_format_and_the_command(cli):
    lines = [f"port=443 bytes={5000 + row * 37 % 100}" for row in range(300)]
    Path("flows.pairs").write_text("\n".join([*lines, "nonsense", ""]))
    assert cli("train", "flows.pairs", "--detector", "nearest", "-o", "model").status == 0
    assert len(cli("score", "flows.pairs", "--model", "model").results) == 300
    assert cli("threshold", "model").out == "3.0\n"
