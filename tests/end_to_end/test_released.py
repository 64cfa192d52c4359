"""What each release stored opens whole, and resumes. tests/released/make wrote these folders."""

import contextlib
import re
import sqlite3
import tarfile

import pytest
from harness import ROOT

VIEWS = ["results", "summary", "position_losses", "training", "jobs", "attempts", "retrieval"]
VIEWS += ["validation", "selection", "trials", "labels", "versions"]


@pytest.fixture(params=sorted(ROOT.glob("tests/released/*.tar.gz")), ids=lambda path: path.name)
def released(project, request):
    with tarfile.open(request.param) as archive:
        archive.extractall(project.path, filter="tar")
    return project


def test_it_reads_as_it_was_written_and_resumes(released):
    stored = (released.folder / "results.db").read_bytes()
    # Reach is a judgement on the results, and is made anew by each release.
    for view in {name for (name,) in released.sql("SELECT name FROM sqlite_master")} & set(VIEWS):
        for old, new in zip(
            released.rows(f"SELECT * FROM {view}"), released.json("query", f"SELECT * FROM {view}"), strict=True
        ):
            old.pop("config", None)
            assert old.items() <= new.items()
    assert released.json("results", "--reach")[0]["nominal_length"] == 32
    released.ropewalk("report")
    released.ropewalk("generate", released.value("SELECT job FROM results WHERE status = 'done'"), "--prompt", "The")
    assert (released.folder / "results.db").read_bytes() == stored

    query = "SELECT job, cell, loss FROM results WHERE status = 'done'"
    finished = set(released.sql(query))
    as_before = ["--set", "eval.sample=first"] if released.value("PRAGMA user_version") < 3 else []
    assert released.to_run(*as_before) == released.value("SELECT count(*) FROM jobs WHERE status != 'done'") > 0
    released.run("--workers", "2", *as_before)
    assert released.logs().count("resuming after step") == 1
    assert finished < set(released.sql(query))
    # Other kernels round differently, which 2,000 steps would amplify. So the steps just after the resume are compared,
    # where a lost moment of Adam's or a shifted batch would show.
    released.run("--workers", "2", "--out", "fresh", *as_before)
    step = int(re.search(r"resuming after step (\d+)", released.logs())[1])
    curve = "SELECT loss FROM training WHERE step BETWEEN ? AND ? ORDER BY job, step"
    resumed, fresh = (released.sql(curve, step + 1, step + 50, folder=folder) for folder in (None, "fresh"))
    assert len(resumed) == 5 and resumed == [pytest.approx(row, abs=1e-4) for row in fresh]
    short = "SELECT loss FROM results WHERE config ->> '$.train.steps' = 20 ORDER BY job"
    assert released.sql(short) == [pytest.approx(row, abs=1e-4) for row in released.sql(short, folder="fresh")]


def test_its_sweep_as_it_is_trains_nothing_again_and_loses_no_result(released):
    finished = set(released.sql("SELECT job, loss FROM results WHERE status = 'done'"))
    trained = released.sql("SELECT job, attempts FROM jobs WHERE kind != 'eval' AND status = 'done'")
    released.run("--workers", "2")
    assert finished < set(released.sql("SELECT job, loss FROM results UNION SELECT job, loss FROM earlier_results"))
    assert set(trained) < set(released.sql("SELECT job, attempts FROM jobs"))


def test_a_folder_of_a_newer_release_is_refused_untouched(released):
    for path in released.folder.rglob("*.db"):
        path.chmod(0o644)
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 1000")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in released.folder.rglob("*")}

    before = contents()
    for command in (["run", "sweep.yaml"], ["results"], ["clean"], ["retry"]):
        assert "newer Ropewalk" in released.ropewalk(*command, status=2).stderr
    assert contents() == before
