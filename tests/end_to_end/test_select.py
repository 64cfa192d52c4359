"""Ranges, and choosing each method's settings on validation data."""

import json

import numpy
import pytest
from harness import real_text

SELECT = {"over": ["train.lr"], "data": "validation.txt"}


def test_a_range_is_the_list_that_numpy_gives(project):
    def listed(values):
        return json.dumps([float(f"{value:.6g}") for value in values])

    assert project.job_names("position.base={from: 1e3, to: 1e7, count: 9, scale: LOG}") == project.job_names(
        f"position.base={listed(numpy.geomspace(1e3, 1e7, 9))}"
    )
    assert project.job_names("train.lr=[1, {from: 0.03, to: 0.01, count: 3}]") == project.job_names(
        "train.lr=[1, 0.03, 0.02, 0.01]"
    )
    assert project.job_names(
        "train.seed={from: 0, to: 2}", "eval.lengths={from: 16, to: 64, count: 3, scale: log}"
    ) == project.job_names("train.seed=[0, 1, 2]", "eval.lengths=[16, 32, 64]")
    for written, cause in {
        "train.lr={from: 1, to: 2}": "needs a `count`",
        "train.lr={from: 1, to: 2, cuont: 3}": "Did you mean 'count'",
        "train.warmup={from: 0, to: 9, count: 3, scale: log}": "above 0",
        "train.steps={from: 1, to: 3, count: 4}": "too narrow",
        "train.lr={from: 1, to: 2, count: 1e9}": "count must be",
        "position.base={from: 1, to: 9, count: 3}": "position.base must be",
    }.items():
        assert cause in project.run("--set", written, status=2).stderr


def test_each_method_gets_the_rate_that_is_best_on_validation(project):
    project.write_validation_text()
    sweep = {
        "position": {"encoding": ["rope", "alibi"]},
        "train": {"lr": [1e-3, 0.03, 0.3, 1e6], "seed": [0, 1], "steps": 20, "validate_every": 20},
    }
    project.write(**sweep, data={"eval": "test.txt"})
    (project.path / "test.txt").write_text(" ".join(map(str, range(3000))))
    project.run("--out", "on-test")
    project.run("--out", "on-validation", "--set", "data.eval=validation.txt")
    done = project.run("--set", f"select={json.dumps(SELECT)}")

    lowest = """SELECT encoding, config ->> '$.train.lr', min(loss) FROM summary WHERE length = 16 AND
        seeds_done = 2 GROUP BY 1"""
    expected = project.sql(lowest, folder="on-validation")
    assert (
        [row[:2] for row in project.sql(lowest)]
        == [row[:2] for row in expected]
        != [row[:2] for row in project.sql(lowest, folder="on-test")]
    )
    assert project.sql("SELECT value FROM selection WHERE is_chosen ORDER BY method") == [
        pytest.approx(row[2:]) for row in expected
    ]
    assert len(project.losses()) == 2 * 2 * 2 and set(project.losses()) < set(project.losses("on-test"))
    # No other candidate has so much as been scored on the test text, in a curve or in a job.
    assert project.value("SELECT count(*) FROM jobs WHERE kind = 'eval' AND label NOT LIKE '%for validation%'") == 8
    assert project.sql("SELECT * FROM validation") == project.sql("SELECT * FROM validation", folder="on-validation")
    assert "train.lr=0.03" in done.stdout and "at the edge" not in done.stderr
    assert [row["status"] for row in project.json("results", "--selection")].count("no number") == 2
    assert project.to_run("--set", f"select={json.dumps(SELECT)}") == 0


def test_a_choice_at_the_edge_is_said_and_a_wider_range_adds_only_what_is_new(project):
    project.write_validation_text()
    project.write(train={"lr": [1e-4, 1e-3]}, select=SELECT)
    assert "the best train.lr (0.001) lies at the edge of its range, and a higher one" in project.run().stderr
    assert (
        "at the edge" in project.ropewalk("results").stderr
        and "at the edge" in (project.folder / "report.html").read_text()
    )
    assert "at the edge" not in project.run("--set", "train.lr=[1e-4, 1e-3, 0.02, 3]").stderr
    assert project.value("SELECT max(attempts) FROM jobs") == 1
    assert [row["lr"] for row in project.json("results", "--version", "1") + project.json("results")] == [
        1e-3,
        1e-3,
        0.02,
        0.02,
    ]


def test_an_extension_is_chosen_at_the_longest_length_and_one_choice_serves_all(scripted):
    scripted.write_validation_text()
    scripted.write(
        extend={"scaling": ["none", "ntk", "yarn"], "factor": [1.1, 2.5, 1e4]},
        train={"seed": [0, 1, 2, 3]},
        select=SELECT | {"over": "factor"},
    )
    assert "chosen by the loss at length 40" in scripted.ropewalk("plan", "sweep.yaml").stdout
    scripted.run()
    assert scripted.sql("SELECT scaling, factor, count(*) FROM summary GROUP BY cell ORDER BY 1") == [
        ("none", None, 2),
        ("ntk", 2.5, 2),
        ("yarn", 2.5, 2),
    ]
    assert [row["label"] for row in scripted.json("results", "--pivot", "--columns", "label")] == [
        "rope",
        "ntk",
        "yarn",
    ]


def test_a_failed_candidate_is_said_and_a_retry_chooses_again(scripted):
    scripted.write_validation_text()
    scripted.write(train={"lr": [1e-3, 2e-3], "seed": [0, 1]}, select=SELECT)
    scripted.env["CRASH_SEED"] = "1"
    assert "nothing is shown for 'rope base 10000'" in scripted.run(status=1).stderr
    del scripted.env["CRASH_SEED"]
    scripted.ropewalk("retry")
    assert scripted.value("SELECT count(loss) FROM results") == 4


def test_prompts_and_problems_are_chosen_on_other_prompts_and_problems(project):
    for name, numbers in (("test", range(4)), ("validation", range(4, 8))):
        (project.path / f"{name}.jsonl").write_text(
            "".join(json.dumps({"prompt": f"Say {n}:", "answer": str(n)}) + "\n" for n in numbers)
        )
    tasks = {"tasks": "prompts", "prompts": "test.jsonl", "tokens": None, "sample": None, "max_new_tokens": 2}
    project.write(train={"lr": [1e-3, 1e-2]}, eval=tasks, select=SELECT | {"data": "validation.jsonl"})
    assert "the same score" in project.run().stderr
    asked = (
        "SELECT DISTINCT prompt FROM retrieval_outputs JOIN jobs USING (job) WHERE (label LIKE '%for validation%') = ?"
    )
    assert max(project.sql(asked, 0)) < ("Say 4:",) <= min(project.sql(asked, 1))
    assert "also appears in the test data" in project.run("--set", "select.data=test.jsonl", status=2).stderr

    problems = {
        "name": "tiny",
        "data": {"task": "reverse"},
        "train": {"steps": 3, "lr": [1e-3, 1e-2]},
        "model": {"dim": 16, "layers": 1},
    }
    (project.path / "sweep.yaml").write_text(
        json.dumps(problems | {"eval": {"sizes": 16, "samples": 4}, "select": {"over": "lr", "metric": "reverse_loss"}})
    )
    project.run()
    assert project.sql(asked, 0) and not set(project.sql(asked, 0)) & set(project.sql(asked, 1))
    assert project.sql("SELECT config ->> '$.train.lr' FROM retrieval") == [(1e-2,)]


def test_what_would_not_be_an_honest_choice_is_refused(project):
    project.write_validation_text()
    (project.path / "copy.txt").write_bytes(real_text()[-9000:])
    (project.path / "trained.txt").write_bytes(real_text()[:9000])
    for changes, cause in [
        ({"data": None}, "needs select.data"),
        ({"data": "copy.txt"}, "also appears in the test data"),
        ({"data": "trained.txt"}, "also trained on"),
        ({"data": "text.txt"}, "is in select.data and is also trained on"),
        ({"over": "train.seed"}, "not its seeds"),
        ({"over": "train.rl"}, "which is no key"),
        ({"over": "train.clip"}, "no list of values"),
        ({"over": None}, "no effect"),
        ({"metric": "needle"}, "is not measured here"),
        ({"length": 17}, "not among those"),
    ]:
        project.write(train={"lr": [1e-3, 1e-2]}, select=SELECT | changes)
        assert cause in project.run(status=2).stderr, changes
    assert not project.folder.exists()


def test_retrieval_is_validated_on_other_keys(project):
    project.write_validation_text()
    project.write(
        train={"lr": [1e-3, 2e-3]},
        eval={"tasks": ["needle"], "haystack": "needles", "lengths": [64], "samples": 2},
        select=SELECT | {"metric": "needle_loss"},
    )
    project.run()
    tested = project.value("SELECT avg(answer_loss) FROM retrieval")
    assert 1e-4 < abs(project.value("SELECT value FROM selection WHERE is_chosen") - tested) < 1


def test_another_validation_text_makes_a_version_and_a_score_has_its_own_name(scripted):
    scripted.write_validation_text()
    scripted.write(train={"lr": [1e-3, 2e-3]}, select=SELECT | {"metric": "perplexity"})
    scripted.run()
    assert scripted.sql("SELECT DISTINCT metric FROM selection") == [("loss",)]
    (scripted.path / "validation.txt").write_text(" ".join(map(str, range(3000))))
    scripted.run()
    assert scripted.value("SELECT count(*) FROM versions") == 2


def test_an_override_may_fix_a_choice_but_hides_no_mistake(scripted):
    scripted.write_validation_text()
    scripted.write(train={"lr": [1e-3, 2e-3]}, select=SELECT)
    scripted.run("--set", "train.lr=1e-3")
    scripted.write(extend={"base": [2e4, 5e4]}, select=SELECT | {"over": ["base"]})
    assert "position.base, which has no list" in scripted.run("--set", "train.steps=9", status=2).stderr
