"""The Python package, and its notebook."""

import importlib
import json
import re
import sys
import tomllib

import numpy
import pytest
from harness import BUILD, ROOT, TINY


@pytest.fixture
def ropewalk(project, monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "share/ropewalk/python")
    monkeypatch.chdir(project.path)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    for name in [name for name in sys.modules if name.partition(".")[0] == "ropewalk"]:
        monkeypatch.delitem(sys.modules, name)
    return importlib.import_module("ropewalk")


def test_a_mapping_runs_and_every_view_is_a_frame(scripted, ropewalk):
    sweep = TINY | {"name": "a 😀", "train": TINY["train"] | {"lr": 1e-05}}
    run = ropewalk.run(sweep, set={"train.seed": range(3), "position.base": numpy.array([100.0, 1e4])}, workers=1)
    assert run.folder == scripted.path / "runs/a_😀"
    views = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/database.md").read_text(), re.MULTILINE)
    assert len(views) > 20
    for view in views:
        frame = getattr(ropewalk.open(run.folder), view)()
        assert list(frame.columns) == [row[1] for row in scripted.sql(f"PRAGMA table_info({view})", folder=run.folder)]
    assert run.results().loss.tolist() == [
        row[0] for row in scripted.sql("SELECT loss FROM results", folder=run.folder)
    ]
    assert (
        run.table(pivot=True, where=["base=100"]).shape[0] == 1
        and len(run.best()) == 2
        and len(run.wait().status()) == 1
    )
    assert ropewalk.plan(sweep, set={"train.seed": [0, 3]})["to_run"] == 3


def test_errors_are_exceptions_and_notes_are_warnings(scripted, ropewalk, monkeypatch):
    with pytest.raises(ropewalk.InputError, match="Did you mean 'train.steps'"):
        ropewalk.run("sweep.yaml", set={"train.stpes": 1})
    with pytest.raises(ropewalk.InputError, match="not a run folder"):
        ropewalk.open("nowhere")
    monkeypatch.setenv("CRASH_SEED", "1")
    with pytest.raises(ropewalk.JobsFailedError) as failure:
        ropewalk.run("sweep.yaml", set={"train.seed": [0, 1], "train.warmup": 50})
    assert failure.value.run.results().loss.count() == 2
    with pytest.warns(UserWarning, match="train.warmup"):
        failure.value.run.table()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_notebook(scripted, ropewalk):
    names = {}
    for cell in json.loads((ROOT / "docs/notebook.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["run"].results().cell.nunique() == 3 and (scripted.path / "loss.pdf").stat().st_size > 1000


def test_the_package_declares_all_that_it_imports():
    declared = {
        re.match(r"\w+", line)[0]
        for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    }
    source = "".join(path.read_text() for path in (ROOT / "python").rglob("*.py"))
    imported = set(re.findall(r"^ *(?:from (\w+)[\w.]* import|import (\w+))", source, re.MULTILINE))
    assert {"".join(names) for names in imported} - sys.stdlib_module_names - declared == {"ropewalk"}
