"""`results`, `query` and `spectrum`."""

import csv
import io
import json

import numpy as np
import pytest
from scipy import stats

GRID = {
    "position": {"encoding": ["rope", "alibi"], "base": [100, 1e4]},
    "extend": {"scaling": ["none", "yarn"], "factor": [2, "auto"]},
}


def by_seed(project, cell, length):
    rows = project.sql("SELECT loss FROM results WHERE cell = ? AND length = ? ORDER BY seed", cell, length)
    return np.array(rows).ravel()


def interval(row, name):
    return row[f"{name}_low"], row[f"{name}_high"]


def test_intervals_over_seeds_match_scipy(scripted):
    scripted.write(**GRID, train={"seed": [0, 1, 2]})
    scripted.run()
    alibi = scripted.value("SELECT cell FROM results WHERE encoding = 'alibi'")
    rows = scripted.json("results", "--baseline", "encoding=alibi")
    assert len(rows) == 14
    for row, exponential in zip(rows, scripted.json("results", "--metric", "perplexity"), strict=True):
        values, baseline = (by_seed(scripted, cell, row["length"]) for cell in (row["cell"], alibi))
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert interval(row, "loss") == pytest.approx(expected)
        assert interval(exponential, "perplexity") == pytest.approx(np.exp(expected))
        if row["cell"] != alibi:
            assert interval(row, "difference") == pytest.approx(stats.ttest_rel(values, baseline).confidence_interval())
    for cell, length, *bounds in scripted.sql("SELECT cell, length, loss_low, loss_high FROM summary"):
        assert bounds == pytest.approx(stats.ttest_1samp(by_seed(scripted, cell, length), 0).confidence_interval())
    for best in scripted.json("results", "--best"):
        of_methods = "SELECT cell, min(loss) FROM summary WHERE length = ? GROUP BY encoding, scaling ORDER BY 2"
        first, second = (
            by_seed(scripted, cell, best["length"]) for cell, _ in scripted.sql(of_methods, best["length"])[:2]
        )
        assert (best["loss"], best["lead"]) == pytest.approx((first.mean(), (second - first).mean()))
        level = 1 - 0.05 / best["comparisons"]
        assert interval(best, "lead") == pytest.approx(stats.ttest_rel(second, first).confidence_interval(level))
        assert (best["verdict"] == "lead exceeds noise") == (best["lead_low"] > 0)


def test_one_seed_gets_a_paired_bootstrap_or_no_winner(project):
    project.write(extend={"scaling": ["none", "linear"], "factor": 4}, eval={"lengths": [24, 1024], "tokens": 4000})
    project.run("--set", "train.steps=60", "--set", "train.lr=0.02")
    short, long = project.json("results", "--where", "scaling=linear,none", "--baseline", "scaling=none")[2:]
    assert (long["difference_low"], long["difference_interval"]) == (None, "none: too few windows")
    assert project.json("results", "--best")[1]["verdict"] == "no winner claimed"

    query = "SELECT window_sums, window_tokens FROM loss_details JOIN results USING (job) WHERE length = 24"
    query += " ORDER BY scaling"
    (linear, tokens), (plain, _) = (map(json.loads, row) for row in project.sql(query))
    expected = stats.bootstrap(
        (linear, plain, tokens),
        lambda a, b, n, axis: (a.sum(axis) - b.sum(axis)) / n.sum(axis),
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    assert short["difference_interval"] == "paired bootstrap over windows"
    assert interval(short, "difference") == pytest.approx(expected, abs=0.05 * (expected.high - expected.low))


@pytest.mark.parametrize(
    "axis",
    [{"position": {"base": [100, 1e9]}}, {"extend": {"scaling": "yarn", "factor": [2, 64], "finetune_steps": 2}}],
)
def test_one_seed_names_no_winner_among_models_that_learned_apart(scripted, axis):
    for seeds, verdict in (([0], "no winner claimed"), (list(range(8)), "lead exceeds noise")):
        scripted.write(**axis, train={"seed": seeds}, eval={"lengths": 16, "tokens": 8000})
        scripted.run()
        assert [row["verdict"] for row in scripted.json("results", "--best")] == [verdict]


def test_a_warning_is_shown_with_the_results_that_it_concerns(scripted):
    scripted.write(train={"warmup": [2, 50]})
    scripted.run()
    warning = "train.warmup (50) is longer than the training"
    assert warning in scripted.ropewalk("results").stderr and warning in (scripted.folder / "report.html").read_text()
    assert warning not in scripted.ropewalk("results", "--where", "warmup=2").stderr
    assert scripted.sql("SELECT DISTINCT config ->> '$.train.warmup' FROM warnings JOIN results USING (cell)") == [
        (50,)
    ]
    done = scripted.run()
    assert "bf16" not in done.stdout + done.stderr + scripted.ropewalk("plan", "sweep.yaml").stdout


def test_a_training_that_ends_far_worse_than_chance_has_diverged(project):
    project.write(train={"lr": [1e-9, 30], "weight_decay": 0})
    project.run()
    assert project.value("SELECT max(loss) FROM training") < float("inf")
    assert project.sql("SELECT status FROM jobs WHERE kind = 'train' ORDER BY 1") == [("diverged",), ("done",)]
    assert project.sql("SELECT loss_length FROM reach WHERE loss_length IS NOT NULL") == [(0,)]


def test_filters_pivot_and_two_folders(scripted):
    scripted.write(**GRID)
    scripted.run()

    def count(*filters):
        return len(scripted.json("results", *(word for text in filters for word in ("--where", text))))

    assert count("encoding=RoPE,base=1e4", "length>16") == 3
    assert count("factor=auto") == count("extend.factor=2") == 4
    assert count("scaling!=yarn,model.dim=16") == 6
    assert count("length > train_length AND base IS NULL") == 1
    assert "Did you mean 'encoding'" in scripted.ropewalk("results", "--where", "encodng=rope", status=2).stderr
    assert "more than one cell" in scripted.ropewalk("results", "--baseline", "scaling=none", status=2).stderr

    pivot = scripted.json("results", "--pivot", "--where", "encoding=alibi")
    assert [(row["16"], row["40"]) for row in pivot] == [
        tuple(row[0] for row in scripted.sql("SELECT loss FROM results WHERE encoding = 'alibi' ORDER BY length"))
    ]
    scripted.run("--out", "runs/longer", "--set", "train.steps=9")
    assert "runs/longer, runs/tiny" in scripted.ropewalk("results", status=2).stderr
    both = scripted.json(
        "results", "--out", "runs/tiny", "--with", "runs/longer", "--where", "encoding=alibi,length=16"
    )
    assert [(row["run"], row["steps"]) for row in both] == [("tiny", 8), ("longer", 9)]


def test_a_filter_cannot_hide_that_it_drops_seeds(scripted):
    scripted.write(train={"seed": [0, 1, 2]}, extend={"log_n": [False, True]}, eval={"lengths": 40})
    scripted.run()
    assert [row["log_n"] for row in scripted.json("results", "--where", "log_n!=true and length==40")] == ["false"]
    lowest = f"loss <= {scripted.value('SELECT min(loss) FROM results') + 1e-9}"
    (row,) = scripted.json("results", "--where", lowest)
    assert (row["seeds_done"], row["seeds_planned"], row["status"]) == (1, 3, "filtered")
    assert scripted.json("results", "--best", "--where", lowest) == []


def test_users_text_stays_text_in_every_format(scripted):
    scripted.write(name="=1+1")
    scripted.run()
    assert [path.name for path in (scripted.path / "runs").iterdir()] == ["_1_1"]

    def shown(form):
        query = r"""SELECT DISTINCT sweep, '</b>"x_%|\&', -1.5 AS n FROM results"""
        return scripted.ropewalk("query", query, "--format", form).stdout

    assert list(csv.reader(io.StringIO(shown("csv"))))[1] == ["'=1+1", r'</b>"x_%|\&', "-1.5"]
    assert list(json.loads(shown("json"))[0].values()) == ["=1+1", r'</b>"x_%|\&', -1.5]
    assert r"\textless{}/b\textgreater{}\char34{}x\_\%\textbar{}\textbackslash{}\& & $-$1.5000 \\" in shown("latex")
    assert r'| &lt;/b&gt;"x\_%\|\\&amp; |' in shown("markdown")


def test_a_query_cannot_write_or_attach(scripted):
    scripted.run()
    before = (scripted.folder / "results.db").read_bytes()
    for statement in (
        "DELETE FROM losses",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "CREATE TEMP TABLE t (x)",
        "PRAGMA user_version = 5",
        "SELECT 1; DROP TABLE losses",
        "SELECT load_extension('other')",
    ):
        assert scripted.ropewalk("query", statement, status=2).stdout == ""
    assert (scripted.folder / "results.db").read_bytes() == before
    assert not (scripted.path / "other.db").exists()


def test_spectrum_gives_the_known_figures(project):
    def spectrum(line):
        return project.json("spectrum", *line.split())

    for model, counts in {"1e4 --head-dim 64": [11, 9, 7], "1e4": [23, 18, 14], "500_000": [35, 32, 29]}.items():
        summaries = [spectrum(f"--base {model} --length {length} --show summary")[0] for length in (2048, 4096, 8192)]
        assert (
            [row["longer_than_training"] for row in summaries] == counts == [row["unseen_angles"] for row in summaries]
        )

    ntk = spectrum("--scaling ntk --factor 4")
    slowing = [1 / ntk[pair]["stretch"] for pair in (0, 8, 16, 32, 48, 63)]
    assert slowing == pytest.approx([1, 0.8386, 0.7032, 0.4945, 0.3478, 0.25], abs=5e-5)
    assert spectrum("--scaling ntk --factor 4 --show summary")[0]["ntk_base"] == pytest.approx(40889.942, abs=1e-3)

    (yarn,) = spectrum("--scaling YaRN --factor 16 --show summary")
    assert (yarn["kept"], yarn["slowed"], yarn["blended"], yarn["unseen_angles"]) == (21, 18, 25, 0)
    assert (yarn["attention_factor"], yarn["logit_gain"]) == pytest.approx((1.27726, 1.63139), abs=1e-5)
    decay = [row["decay"] for row in spectrum("--show decay --distances 0,100,1000,4000")]
    assert decay == pytest.approx([32.5, 10.227, 4.471, 5.038], abs=1e-3)
    errors = [spectrum(f"--position {position}")[1]["bf16_error"] for position in (1001, 4097)]
    assert errors == pytest.approx([1.17, 4.14], abs=0.005)
