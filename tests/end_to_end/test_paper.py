"""Labels, LaTeX tables, figures and TensorBoard's events."""

import html
import re
import shutil
import subprocess

import pytest
from harness import require

AWKWARD = r"_$x^2$ 50% & #1 \bad{"
SWEEP = {
    "position": {"encoding": ["rope", "alibi"]},
    "extend": {"scaling": ["none", "yarn"], "factor": 4},
    "train": {"seed": [0, 1, 2]},
    "labels": {"encoding=rope": "RoPE", "Scaling = YARN": "YaRN", "encoding=alibi": AWKWARD},
}
PAPER = r"""\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}
\begin{figure}\includegraphics[width=\columnwidth]{loss.pdf}\end{figure}\begin{table}\centering\input{table}\end{table}\end{document}"""


def labels(project, *arguments):
    return [row["label"] for row in project.json("results", "--pivot", "--columns", "label", *arguments)]


def drawn(project, kind, *arguments):
    """Returns the figure's texts, and the colours of its lines. matplotlib keeps each text in a comment."""
    project.ropewalk("figure", kind, "figure.svg", *arguments)
    text = (project.path / "figure.svg").read_text()
    return [html.unescape(word) for word in re.findall(r"<!-- (.*?) -->", text)], set(
        re.findall(r"stroke: (#\w{6}); stroke-width: 1.1", text)
    )


def test_labels_replace_the_keys_that_they_name_and_leave_out_what_is_shared(scripted):
    scripted.write(**SWEEP)
    scripted.run()
    assert labels(scripted) == ["RoPE", "RoPE YaRN", AWKWARD]
    assert labels(scripted, "--where", "encoding=rope") == ["RoPE", "RoPE YaRN"]
    assert scripted.to_run("--set", "labels=") == 0
    scripted.run(
        "--set", "extend.factor=[2, 4]", "--set", "position={base: [100, 1e4]}", "--set", 'labels={"base=100,1e4": Any}'
    )
    assert labels(scripted, "--where", "scaling=yarn") == [
        f"Any base {base} x{factor}" for base in (100, 10000) for factor in (2, 4)
    ]
    for key, cause in {
        "encoding=t5": "matches no cell",
        "rope": "KEY=VALUE",
        "encodng=rope": "unknown key",
        "seed=0": "within a cell",
    }.items():
        scripted.write(labels={key: "Name"})
        assert cause in scripted.run(status=2).stderr


def test_a_figure_and_a_table_compile_in_a_two_column_paper(scripted):
    require(shutil.which("pdflatex") and shutil.which("pdftotext"), "LaTeX and Poppler")
    scripted.write(**SWEEP)
    scripted.run()
    scripted.ropewalk("figure", "loss", "loss.pdf")
    table = scripted.ropewalk("results", "--pivot", "--format", "latex").stdout
    (scripted.path / "table.tex").write_text(table)
    (scripted.path / "paper.tex").write_text(PAPER)
    log = subprocess.check_output(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"],
        cwd=scripted.path,
        text=True,
        errors="replace",
    )
    assert "Overfull" not in log
    assert AWKWARD in subprocess.check_output(["pdftotext", scripted.path / "loss.pdf", "-"], text=True)
    assert "Type 3" not in subprocess.check_output(["pdffonts", scripted.path / "loss.pdf"], text=True)
    assert re.search(r"Page size: +234 x", subprocess.check_output(["pdfinfo", scripted.path / "loss.pdf"], text=True))

    digits = len(re.search(r"\\pm\$\.(\d+)", table)[1])
    best = [f"{loss:.{digits}f}" for (loss,) in scripted.sql("SELECT min(loss) FROM summary GROUP BY length")]
    assert digits in (2, 3) and sorted(re.findall(r"\\textbf\{(.*?)\}", table)) == sorted(best)
    chosen = scripted.ropewalk(
        "results", "--pivot", "--format", "latex", "--columns", "40,encoding", "--digits", "1"
    ).stdout
    assert "\n40 & encoding \\\\\n\\midrule\n" in chosen and not re.search(r"\.\d\d", chosen)
    assert "this table has" in scripted.ropewalk("results", "--columns", "los", status=2).stderr


def test_a_method_keeps_its_colour_and_a_baseline_its_place(scripted):
    scripted.write(position={"base": [100, 1e3, 1e4]}, extend={"scaling": ["none", "ntk", "yarn"], "factor": [3, 4, 5]})
    scripted.run()
    texts, colours = drawn(scripted, "loss", "--top", "4")
    best_unscaled = scripted.sql("SELECT base, min(loss) FROM results WHERE scaling = 'none' AND length = 40")[0][0]
    assert f"base {best_unscaled:.0f}" in texts and sum(text.startswith("base") for text in texts) == 4
    assert colours == {"#0072b2", "#d55e00", "#009e73"}
    assert drawn(scripted, "positions", "--where", "scaling=yarn")[1] == {"#009e73"}
    squares = scripted.sql("SELECT loss FROM results WHERE scaling != 'none' AND length = 16")
    texts = drawn(scripted, "heatmap", "--length", "16", "--width", "page")[0]
    assert {"base", "factor", "ntk", "yarn"} | {f"{loss:.2f}" for (loss,) in squares} <= set(texts)
    for arguments, cause in [
        (["needle", "a.png"], "not measured"),
        (["loss", "a.jpg"], "must end in"),
        (["heatmap", "a.pdf", "--x", "rate"], "no axis"),
        (["loss", "a.pdf", "--length", "7"], "the lengths are"),
    ]:
        assert cause in scripted.ropewalk("figure", *arguments, status=2).stderr
    assert not list(scripted.path.glob("a.*"))


def test_figures_of_retrieval_and_training_and_tensorboards_own_reader(project):
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

    project.write(
        name="../a/b",
        train={"validate_every": 4},
        eval={"tasks": ["loss", "needle"], "samples": 2, "lengths": [16, 64]},
    )
    project.run("--out", "runs/tiny")
    assert {"depth", "needle accuracy"} <= set(drawn(project, "needle")[0])
    assert {"training", "validation at length 16", "validation at length 64"} <= set(drawn(project, "training")[0])

    for _ in range(2):
        project.ropewalk("tensorboard", "events")
    reader = EventMultiplexer().AddRunsFromDirectory(str(project.path / "events"))
    reader.Reload()
    evaluation, training = sorted(reader.Runs())
    for run, tag, query in [
        (training, "train/loss", "SELECT step, loss FROM training"),
        (training, "validation/loss_at_64", "SELECT step, loss FROM validation WHERE length = 64"),
        (evaluation, "by_length/loss", "SELECT length, loss FROM results"),
    ]:
        assert (
            [(event.step, event.value) for event in reader.Scalars(run, tag)]
            == [pytest.approx(row) for row in project.sql(query)]
            != []
        )


def test_a_label_keeps_the_users_names_and_says_who_is_tuned(scripted):
    scripted.write(
        extend=[{"scaling": "none"}, {"scaling": "yarn", "factor": 4, "finetune_steps": 5}, {"base": 5e5}],
        labels={"encoding=rope": "RoPE", "scaling=yarn": "+ YaRN"},
    )
    scripted.run()

    def labels(*flags):
        rows = scripted.ropewalk("results", "--pivot", "--format=csv", "--columns=label", *flags).stdout.splitlines()
        return rows[1:]

    assert labels() == ["RoPE", "RoPE + YaRN tuned 5", "RoPE new base"]
    assert labels("--where=scaling=yarn") == ["RoPE + YaRN"]


def test_a_label_leaves_out_the_one_text_that_a_checkpoint_is_fitted_to(scripted):
    scripted.checkpoint("model")
    scripted.write_for_checkpoint("model", 64, extend={"scaling": ["none", "fitted"], "factor": 2})
    (scripted.path / "other.txt").write_text(" ".join(map(str, range(5000))))
    scripted.run("--set", "data.train=other.txt")
    assert [row["label"] for row in scripted.json("results", "--pivot", "--columns=label")] == ["unchanged", "fitted"]
