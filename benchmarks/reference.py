"""The reference sweep, by Ropewalk and by the PyTorch peer, on the same cores."""

import json
import sys

from benchmarks.timing import ROOT, Bench, print_header, print_row, timed

# Without these the peer returns its activations to the kernel after each step.
PEER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": 1 << 30, "MALLOC_MMAP_THRESHOLD_": 32 << 20}


def against_peer(bench: Bench) -> None:
    overrides = ["--set", f"data.train={json.dumps(str(bench.text))}", "--set", f"train.steps={bench.steps}"]
    ours = timed(bench.ropewalk, "run", ROOT / "benchmarks/reference.yaml", "--out", bench.scratch / "run", *overrides)
    print_header(f"{bench.steps} steps", "seconds", "as a multiple of Ropewalk's")
    print_row("Ropewalk", ours.seconds, 1.0)
    for flags in bench.peer_flags or ["--attention sdpa", "--bf16 --attention matmul"]:
        script = ROOT / "benchmarks/peer/torch_sweep.py"
        peer = timed(sys.executable, script, bench.text, "--steps", bench.steps, *flags.split(), **PEER_ENVIRONMENT)
        print_row(f"peer `{flags}`", peer.seconds, peer.seconds / ours.seconds)
