"""Each position method beside our own RoPE, on the reference model."""

from typing import Any

from benchmarks.timing import ROUNDS, Bench, print_header, print_row

LENGTH, WINDOWS, TRAINED_LENGTH = 8192, 4, 512
ENCODINGS = {"rope": "", "alibi": "", "t5": "", "kerple": "", "xpos": "", "fox": 0.6, "shaw": 0.6, "fire": 0.25}
FAR_KEYS = {"rerope": 0.8, "self_extend": 0.8, "dual_chunk": "", "string": "", "sinks": ""}


def measure(bench: Bench) -> dict[str, tuple[float, float]]:
    """Returns the seconds of a window and of a training step. FoX's gates have had these few steps to open."""
    sweep: dict[str, Any] = {
        "model": {"kv_heads": 1},
        "position": {"encoding": list(ENCODINGS)},
        "train": {"length": TRAINED_LENGTH, "batch": 2, "steps": 100, "warmup": 10},
        "extend": {"attention": ["full", *FAR_KEYS]},
        "eval": {"lengths": LENGTH, "tokens": WINDOWS * LENGTH},
    }
    rows = bench.run_sweep(sweep).rows("""
        SELECT coalesce(nullif(config ->> '$.extend.attention', 'full'), encoding), j.seconds,
               (SELECT max(tokens_per_second) FROM training WHERE job = train_job)
        FROM results JOIN jobs j USING (job)""")
    return {name: (seconds / WINDOWS, 2 * TRAINED_LENGTH / speed) for name, seconds, speed in rows}


def against_rope(bench: Bench) -> None:
    rounds = [measure(bench) for _ in range(ROUNDS)]
    best = {name: [min(one[name][at] for one in rounds) for at in (0, 1)] for name in ENCODINGS | FAR_KEYS}
    print_header(
        "on one core",
        f"loss at {LENGTH}, s",
        "of RoPE's speed",
        "target",
        f"a step at {TRAINED_LENGTH}, s",
        "of RoPE's",
    )
    for name, target in (ENCODINGS | FAR_KEYS).items():
        window, step = best[name]
        training = (step, best["rope"][1] / step) if name in ENCODINGS else ("", "")
        print_row(name, window, best["rope"][0] / window, target, *training)
