"""Every feature that is no model's pass, through each of its interfaces, on a small run folder and a large one."""

import json
import sqlite3
import sys
import time
from pathlib import Path

from benchmarks.orchestration import scrape_seconds
from benchmarks.timing import Bench, print_header, print_row, timed

RESULTS = ["", " --pivot", " --best", " --reach", " --selection", " --metric needle", " --version 1"]
RESULTS += [" --baseline scaling=none,base=1000", " --pivot --format latex"]
FIGURES = ["loss", "positions", "needle", "training", "heatmap"]
COMMANDS = ["status", "logs", "history", "diff", *(f"results{flags}" for flags in RESULTS), "report"]
COMMANDS += [*(f"figure {kind} f.pdf" for kind in FIGURES), "tensorboard events", "clean --dry-run"]
CALLS = ["table()", "results()", "position_losses()"]


def write_sweep(bench: Bench, folder: Path, bases: int, factors: int) -> Path:
    validation = folder / "validation.txt"
    validation.write_text(" ".join(map(str, range(20_000))))
    sweep = {
        "data": {"train": str(bench.text)},
        "position": {"base": [1000 * (1 + step) for step in range(bases)]},
        "train": {"length": 32, "steps": 300, "lr": [1e-3, 3e-3], "seed": [0, 1, 2]},
        "extend": {"scaling": ["none", "linear", "ntk", "yarn"], "factor": list(range(2, 2 + factors))},
        "eval": {"tasks": ["loss", "needle"], "lengths": [32, 64, 128, 256], "tokens": 4096},
        "select": {"over": ["train.lr"], "data": str(validation)},
        "labels": {"scaling=yarn": "YaRN"},
    }
    (folder / "sweep.yaml").write_text(json.dumps(sweep))
    return folder / "sweep.yaml"


def view_seconds(database: Path) -> dict[str, float]:
    """Reads each view that the Python package has a method for, whole."""
    import ropewalk

    connection = sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)
    seconds = {}
    for (view,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'view' ORDER BY name").fetchall():
        if hasattr(ropewalk.Run, view):
            began = time.perf_counter()
            connection.execute(f"SELECT * FROM {view}").fetchall()
            seconds[f"SQL: `{view}`"] = time.perf_counter() - began
    return seconds


def measure(bench: Bench, bases: int, factors: int, trials: int) -> dict[str, float]:
    folder = bench.scratch / str(bases)
    folder.mkdir()
    sweep, out = write_sweep(bench, folder, bases, factors), ("--out", folder / "run")
    environment = {"ROPEWALK_ENGINE": bench.build / "tests/scripted-engine", "PYTHONPATH": bench.package_folder}

    def command(*words: object) -> float:
        return timed(bench.ropewalk, *words, **environment).seconds

    seconds = {"`run`": command("run", sweep, *out, "--set", "eval.lengths=[32, 64, 128]")}
    seconds["`run`, with one more length"] = command("run", sweep, *out)
    seconds["`run`, with nothing to do"] = command("run", sweep, *out)
    seconds["`plan`"] = command("plan", sweep, *out)
    for line in COMMANDS:
        words = [folder / word if word in ("f.pdf", "events") else word for word in line.split()]
        seconds[f"`{line}`"] = command(*words, *out)
    seconds["a first scrape"] = scrape_seconds(bench, folder / "run")
    for call in CALLS:
        script = f"import ropewalk, sys; ropewalk.open(sys.argv[1]).{call}"
        seconds[f"Python, with its start: `{call}`"] = timed(
            sys.executable, "-c", script, out[1], **environment
        ).seconds
    seconds |= view_seconds(folder / "run/results.db")
    space = [
        "position.base={from: 10, to: 1e7, scale: log}",
        "extend={}",
        "labels={}",
        "train.lr=1e-3",
        "train.seed=0",
        "select={}",
    ]
    overrides = [f"--set={one}" for one in (*space, f"search={{trials: {trials}, sampler: tpe}}", "eval.tasks=loss")]
    seconds["`search`, of 20 and of 500 trials"] = command("search", sweep, "--out", folder / "search", *overrides)
    jobs = sqlite3.connect(folder / "run/results.db").execute("SELECT count(*) FROM jobs").fetchone()[0]
    return {"jobs": jobs} | seconds


def every_feature(bench: Bench) -> None:
    sys.path.insert(0, str(bench.package_folder))
    small, large = measure(bench, 2, 2, 20), measure(bench, 40, 8, 500)
    print_header("seconds", f"{small.pop('jobs'):,} jobs", f"{large.pop('jobs'):,} jobs")
    for name in small:
        print_row(name, f"{small[name]:.2f}", f"{large[name]:.2f}")
