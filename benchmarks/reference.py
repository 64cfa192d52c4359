"""The reference sweep, by Ropewalk and by the PyTorch peer, on the same cores."""

import time

from benchmarks.peers import CORES, fastest_flags, run_peers
from benchmarks.timing import ROOT, Bench, print_header, print_row


def against_peer(bench: Bench) -> None:
    # Not at the top, because an offline GPU host may lack it.
    import yaml

    sweep = yaml.safe_load((ROOT / "benchmarks/reference.yaml").read_text())
    sweep["data"]["train"] = str(bench.text)
    sweep["train"]["steps"] = bench.steps
    ours = bench.run_sweep(sweep)
    print_header(f"{bench.steps} steps", "seconds", "as a multiple of Ropewalk's")
    print_row("Ropewalk", ours.seconds, 1.0)
    encodings = sweep["position"]["encoding"]
    processes = min(CORES, len(encodings))
    for flags in fastest_flags(bench):
        began = time.perf_counter()
        shares = [
            f"{flags} --steps {bench.steps} --encodings {' '.join(encodings[at::processes])}" for at in range(processes)
        ]
        lines = run_peers(bench, shares, CORES // processes)
        seconds = time.perf_counter() - began
        print_row(f"peer `{flags}`", seconds, seconds / ours.seconds)

    theirs = {
        (line["encoding"], line["scaling"], line["factor"], line["length"]): line["loss"]
        for line in lines
        if "loss" in line
    }
    print()
    print_header("encoding", "scaling", "factor", "length", "loss", "the peer's")
    query = (
        "SELECT encoding, scaling, coalesce(factor, 1), length, loss FROM results WHERE loss AND length IN (128, 512)"
    )
    for *cell, loss in ours.rows(query):
        print_row(*cell, f"{loss:.3f}", f"{theirs[tuple(cell)]:.3f}")
