"""`ropewalk search`. The scripted engine's loss is lowest at the least base, and where the factor just reaches the
length."""

import contextlib
import json
import sys

import psutil
from harness import wait_for
from testbed import state_of, submit, with_slurm

BASE = {"from": 10, "to": 1e7, "scale": "log"}
SPACE = {"position": {"base": BASE}, "extend": {"scaling": "yarn", "factor": {"from": 1, "to": 64, "scale": "log"}}}
POINTS = "SELECT trial, settings, value FROM trials ORDER BY trial"


def search(project, *arguments, **options):
    return project.ropewalk("search", "sweep.yaml", "--workers", "2", *arguments, **options)


def test_it_closes_in_and_an_extended_one_repeats_nothing(scripted):
    scripted.write(**SPACE, search={"trials": 12, "sampler": "tpe"})
    assert "optimistic: set select.data" in search(scripted).stderr
    first = scripted.sql(POINTS)
    assert len(first) == 12 == scripted.value("SELECT count(DISTINCT cell) FROM results WHERE status = 'done'")
    search(scripted, "--set", "search.trials=60")
    longer = scripted.sql(POINTS)
    assert longer[:12] == first and len({row[1] for row in longer}) == 60
    assert scripted.value("SELECT max(attempts) FROM jobs") == 1
    assert scripted.sql("SELECT value FROM trials ORDER BY cell") == scripted.sql(
        "SELECT loss FROM summary WHERE length = 40 ORDER BY cell"
    )
    # Points drawn at random average 1.83 here, and the best is 1.62.
    assert sum(row[2] for row in longer[-30:]) / 30 < 1.77
    assert len(scripted.live()["workers"]) == 2

    # The trials that lie within narrower bounds stand, and are topped up.
    search(scripted, "--set", "search.trials=5", "--set", "position.base={from: 10, to: 1e3, scale: log}")
    assert scripted.sql(POINTS) == [row for row in longer if json.loads(row[1])["position.base"] <= 1e3]


def test_a_killed_search_loses_no_trial(scripted):
    scripted.write(**SPACE, search={"trials": 40, "sampler": "tpe"}, resources={"lease_seconds": 4})
    first = scripted.start("search", "sweep.yaml", "--workers", "2", "--set", "search.trials=2000")
    wait_for(
        lambda: (scripted.folder / "results.db").exists() and scripted.value("SELECT count(value) FROM trials") >= 3
    )
    for process in scripted.processes():
        with contextlib.suppress(psutil.Error):
            process.kill()
    first.wait()
    before = scripted.sql(POINTS)
    assert scripted.json("status")[0]["state"] == "stopped"
    search(scripted, "--set", f"search.trials={len(before) + 10}")
    after = scripted.sql(POINTS)
    assert [row[:2] for row in before] == [row[:2] for row in after[: len(before)]]
    assert {row for row in before if row[2] is not None} < set(after)
    assert len(after) >= len(before) + 10 and None not in [row[2] for row in after]
    assert scripted.value("SELECT count(*) - count(DISTINCT job) FROM attempts WHERE outcome = 'done'") == 0


def test_halving_shares_trunks_and_only_the_best_meets_the_test_text(project):
    project.write_validation_text()
    train = {"lr": {"from": 1e-5, "to": 0.05, "scale": "log"}, "steps": 45, "schedule": "constant"}
    project.write(train=train, select={"data": "validation.txt"}, search={"trials": 12, "halving": "train.steps"})
    done = search(project)
    by_rung = [row[0] for row in project.sql("SELECT count(*) FROM trials GROUP BY rung ORDER BY rung")]
    assert 12 == by_rung[0] > by_rung[1] >= by_rung[2] >= 1
    assert (
        project.logs().count("trunk after step 5\n") == by_rung[1]
        and project.logs().count("trunk after step 15\n") == by_rung[2]
    )
    assert project.sql("SELECT DISTINCT state FROM trials ORDER BY 1") == [("complete",), ("pruned",)]
    best = project.sql("SELECT cell, min(value) FROM trials WHERE rung = 2")[0][0]
    assert project.sql("SELECT DISTINCT cell, config ->> '$.train.steps' FROM results") == [(best, 45)]
    assert "unequal" not in done.stderr


def test_each_method_is_searched_and_what_cannot_be_planned_is_passed_over(scripted):
    sweep = {
        "position": {"encoding": ["rope", "alibi"]},
        "model": {"heads": {"from": 1, "to": 8, "count": 8}, "dim": 32},
    }
    scripted.write(**sweep, search={"trials": 20}, exclude=[{"model.heads": 8, "position.encoding": "alibi"}])
    search(scripted, "--set", "model.heads={from: 1, to: 7}")
    tried = "SELECT method, settings ->> '$.\"model.heads\"' FROM trials WHERE state = 'complete' ORDER BY 1, 2"
    assert scripted.sql(tried) == [(method, heads) for method in ("alibi", "rope base 10000") for heads in (1, 2, 4)]
    assert scripted.value("SELECT count(*) FROM trials WHERE reason LIKE '%must divide%'") == 2 * 4


def test_it_aims_at_retrieval(project):
    evaluation = {"tasks": ["loss", "needle"], "lengths": 64, "depths": 0.5, "samples": 2}
    extend = {"scaling": "custom", "formula": "w / a", "parameters": {"a": {"from": 1, "to": 8}}}
    project.write(extend=extend, eval=evaluation, search={"trials": 12, "metric": "needle_loss"})
    search(project)
    assert project.sql("SELECT value FROM trials ORDER BY cell") == project.sql(
        "SELECT answer_loss FROM retrieval ORDER BY cell"
    )
    assert project.value("SELECT cell FROM selection WHERE is_chosen") == project.value(
        "SELECT cell, min(answer_loss) FROM retrieval"
    )


def test_mistakes_and_a_missing_python_are_refused_first(project):
    project.write(search={"trials": 3})
    assert "needs a range" in search(project, status=2).stderr
    project.write(**SPACE, search={"halving": "train.steps"})
    assert "too small for 3 rungs" in search(project, status=2).stderr
    assert "needs a `count`" in project.run(status=2).stderr
    project.write(**SPACE, search={"trials": 3})
    assert "1 of the search's 3 trials" in project.ropewalk("plan", "sweep.yaml").stdout
    (project.path / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (project.path / "bare").chmod(0o755)
    project.env["ROPEWALK_PYTHON"] = str(project.path / "bare")
    for command in ("search", "submit"):
        assert "lacks optuna" in project.ropewalk(command, "sweep.yaml", status=2).stderr
    assert not project.folder.exists()


def test_a_search_whose_jobs_all_fail_stops_early_and_goes_on_after_a_retry(scripted):
    scripted.write(**SPACE, search={"trials": 20, "sampler": "random"})
    scripted.env["CRASH_SEED"] = "0"
    search(scripted, status=1)
    assert scripted.value("SELECT count(*) FROM trials") < 12
    del scripted.env["CRASH_SEED"]
    scripted.ropewalk("retry")
    assert scripted.value("SELECT count(value) FROM trials") == 20


@with_slurm
def test_a_search_runs_in_one_allocation(scripted):
    scripted.write(**SPACE, search={"trials": 8})
    job = submit(scripted)
    wait_for(lambda: not state_of(job))
    assert scripted.value("SELECT count(value) FROM trials") == 8
    assert (scripted.folder / "logs/slurm.log").read_text().count("Searching on 2 CPU workers") == 1


def test_a_point_is_tried_once_it_is_no_longer_excluded(scripted):
    space = {
        "position": {"base": {"from": 10, "to": 1000, "count": 3, "scale": "log"}},
        "search": {"sampler": "random"},
    }
    scripted.write(**space, exclude=[{"position.base": 10}])
    search(scripted)
    assert scripted.sql("SELECT DISTINCT base FROM results ORDER BY 1") == [(100,), (1000,)]
    scripted.write(**space)
    search(scripted)
    assert scripted.sql("SELECT DISTINCT base FROM results ORDER BY 1") == [(10,), (100,), (1000,)]


def test_new_seeds_reach_every_rung_of_a_halving_search(scripted):
    scripted.write(**SPACE, train={"steps": 27}, search={"trials": 9, "halving": "train.steps"})
    search(scripted)
    search(scripted, "--set", "train.seed=[0, 1]", "--set", "search.trials=12")
    assert scripted.sql("SELECT count(DISTINCT trial), sum(status != 'done'), sum(state = 'open') FROM trials") == [
        (12, 0, 0)
    ]
