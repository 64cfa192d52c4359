"""`history`, `diff`, `results --version`, what `plan` says has changed, and `status` of several folders."""

import datetime

import pytest
from harness import real_text
from scipy import stats


def test_every_version_can_be_read_again(scripted):
    scripted.write(position={"encoding": ["rope", "alibi"]}, train={"seed": [0, 1, 2]})
    shown = []
    for overrides in (
        [],
        ["--set", "train.steps=9"],
        ["--set", "train.steps=9", "--set", "position.encoding=[rope, t5]"],
    ):
        scripted.run(*overrides)
        scripted.run(*overrides)
        shown.append([scripted.json("results", *options) for options in ([], ["--best"], ["--reach"])])
    for version, expected in enumerate(shown, 1):
        assert [
            scripted.json("results", "--version", str(version), *options) for options in ([], ["--best"], ["--reach"])
        ] == expected
    assert [(row["version"], row["cells"], row["results"], row["changes"]) for row in scripted.json("history")] == [
        (1, 2, 12, "first run of sweep.yaml"),
        (2, 2, 12, "train.steps: 8 -> 9"),
        (3, 2, 12, "position.encoding: [rope, alibi] -> [rope, t5]"),
    ]
    assert "no version 4" in scripted.ropewalk("results", "--version", "4", status=2).stderr

    assert [(row["cell"], row["change"]) for row in scripted.json("diff", "--where", "length=40")] == [
        ("alibi", "removed"),
        ("t5", "added"),
    ]
    (row,) = scripted.json("diff", "1", "2", "--where", "length=40,encoding=alibi")
    old = """SELECT loss FROM earlier_results WHERE length = 40 AND parent IN (SELECT job FROM
        earlier_results WHERE label LIKE 'train alibi%' AND settings ->> '$."train.steps"' = ?) ORDER
        BY label"""
    before, after = ([loss for (loss,) in scripted.sql(old, steps)] for steps in (8, 9))
    assert (row["change"], row["before"], row["after"]) == (
        "changed",
        pytest.approx(sum(before) / 3),
        pytest.approx(sum(after) / 3),
    )
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )
    assert "train.steps: 8 -> 9" in scripted.ropewalk("diff", "1", "2").stdout


def test_plan_names_the_keys_that_changed_whatever_their_spelling(scripted):
    scripted.write(position={"base": 1e4})
    scripted.run()
    assert scripted.json("plan", "sweep.yaml", "--set", "POSITION.base=10_000")["changed"] == {}
    text = scripted.ropewalk("plan", "sweep.yaml", "--set", "train.lr=1e-2", "--set", "position=").stdout
    assert "changed since version 1: position.base: 10000 -> unset; train.lr: unset -> 0.01" in text


def test_a_changed_corpus_is_a_new_version_whose_losses_are_not_subtracted(scripted):
    scripted.run()
    (scripted.path / "text.txt").write_bytes(real_text()[::-1])
    scripted.run()
    assert "no key" in scripted.json("history")[1]["changes"]
    assert {(row["change"], row["difference"], row["interval"]) for row in scripted.json("diff")} == {
        ("changed", None, "none: other text is scored")
    }


def test_status_has_dates_and_sums_up_folders(scripted):
    began = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    scripted.env["TZ"] = "XYZ-5:30"
    scripted.run()
    scripted.run("--out", "runs/more/seeds", "--set", "train.seed=[0, 1]")
    rows = scripted.json("status")
    assert [(row["run"], row["done"]) for row in rows] == [("runs/more/seeds", 6), ("runs/tiny", 3)]
    for row in rows:
        assert (
            began
            <= datetime.datetime.fromisoformat(row["started"])
            <= datetime.datetime.fromisoformat(row["updated"])
            <= datetime.datetime.now(datetime.UTC)
        )
    (scripted.path / "runs/broken").mkdir()
    (scripted.path / "runs/broken/results.db").write_text("no database")
    text = scripted.ropewalk("status").stdout
    assert "unreadable" in text and text.splitlines()[-1].split()[:5] == ["total", "-", "-", "9", "9"]
    assert [row["done"] for row in scripted.json("status", "runs/tiny", "runs/more")] == [3, 6]
