"""How near a search comes to a grid's best, with a quarter of its jobs."""

import json
import subprocess
import time
from pathlib import Path

from benchmarks.timing import Bench, Run, print_header, print_row

# These are 5 x 5 x 4 x 2 = 200 cells. The search leaves the counts out, and so may try any value between the ends.
RANGES = {
    "base": {"from": 1e3, "to": 1e7, "count": 5, "scale": "log"},
    "factor": {"from": 1, "to": 16, "count": 5, "scale": "log"},
    "beta_fast": {"from": 2, "to": 32, "count": 4, "scale": "log"},
    "beta_slow": {"from": 0.25, "to": 1, "count": 2, "scale": "log"},
}
MODEL = {
    "model": {"dim": 64, "layers": 2, "heads": 2},
    "train": {"length": 64, "steps": 600, "batch": 16, "lr": 4e-3},
    "eval": {"lengths": 256, "tokens": 16384},
}
SEEDS = 5


def carry_out(bench: Bench, command: str, name: str, ranges: object, **sections: object) -> Run:
    """All sweeps share one folder, so the model is trained once."""
    path = Path(bench.scratch, name + ".yaml")
    path.write_text(json.dumps({"data": {"train": str(bench.text)}, "extend": ranges, **MODEL, **sections}))
    began = time.perf_counter()
    subprocess.run([bench.ropewalk, command, path, "--out", bench.scratch / "run"], check=True, capture_output=True)
    return Run(bench.scratch / "run", time.perf_counter() - began, 0, 0)


def best_of(run: Run, sweep: str) -> tuple[int, float]:
    count, loss = run.rows(f"SELECT count(loss), min(loss) FROM results WHERE sweep = '{sweep}'")[0]
    return int(count), float(loss)


def against_grid(bench: Bench) -> None:
    carry_out(bench, "run", "model", {})
    grid = carry_out(bench, "run", "grid", {"scaling": "yarn", **RANGES})
    cells, best = best_of(grid, "grid")
    near = grid.rows(f"SELECT count(*) FROM results WHERE sweep = 'grid' AND loss <= {best + 0.01}")[0][0]
    print(
        f"The grid's best of {cells} cells is {best:.4f}, {near} are within 0.01, and it took {grid.seconds:.1f} s.\n"
    )
    spans = {name: {key: value for key, value in span.items() if key != "count"} for name, span in RANGES.items()}
    print_header("sampler", "evaluations", "above the grid's best, by seed", "within 0.01", "seconds each")
    for sampler in ("gp", "tpe", "random"):
        gaps, seconds = [], 0.0
        for seed in range(SEEDS):
            name, search = f"{sampler}{seed}", {"trials": cells // 4 - 1, "sampler": sampler, "seed": seed}
            run = carry_out(bench, "search", name, {"scaling": "yarn", **spans}, search=search)
            count, loss = best_of(run, name)
            gaps.append(loss - best)
            seconds += run.seconds / SEEDS
        within = f"{sum(gap <= 0.01 for gap in gaps)} of {SEEDS}"
        print_row(sampler, count, " ".join(f"{gap:+.4f}" for gap in gaps), within, seconds)
