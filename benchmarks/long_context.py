"""Evaluation far past the trained length."""

import json
import sqlite3
import subprocess
import time
from pathlib import Path

from benchmarks.timing import ROOT, Bench, print_header, print_row, timed


def memory(bench: Bench) -> None:
    """The reference model at 65,536 positions. Its weights don't matter here."""
    print_header("encoding", "seconds", "the engine's peak, MB")
    for encoding in ("rope", "alibi"):
        overrides = [f"data.train={json.dumps(str(bench.text))}", f"position.encoding={encoding}", "extend={}"]
        overrides += ["train.steps=1", "eval={lengths: 65536, tokens: 65536}"]
        command = [
            str(bench.ropewalk),
            "run",
            str(ROOT / "benchmarks/reference.yaml"),
            "--out",
            str(bench.scratch / "run"),
        ]
        began, peak = time.perf_counter(), 0
        with subprocess.Popen(command + [f"--set={one}" for one in overrides], stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                peak = max([peak, *map(peak_kilobytes, descendants(run.pid))])
                time.sleep(0.2)
        if run.returncode != 0:
            raise subprocess.CalledProcessError(run.returncode, run.args)
        print_row(encoding, time.perf_counter() - began, round(peak / 1024))


def descendants(process: int) -> list[int]:
    try:
        children = [int(child) for child in Path(f"/proc/{process}/task/{process}/children").read_text().split()]
    except OSError:
        return []
    return children + [further for child in children for further in descendants(child)]


def peak_kilobytes(process: int) -> int:
    try:
        return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0])
    except (OSError, IndexError):
        return 0


def pretrained(bench: Bench) -> None:
    """SmolLM2 under YaRN, past its 8,192 tokens, beside transformers."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    name, length, factor = "HuggingFaceTB/SmolLM2-135M-Instruct", 9216, 2.0
    text = bench.scratch / "beginning.txt"
    text.write_bytes(bench.text.read_bytes()[:100_000])
    sweep = {
        "precision": "fp32",
        "data": {"eval": str(text)},
        "model": {"pretrained": name},
        "extend": {"scaling": "yarn", "factor": factor},
        "eval": {"lengths": length, "tokens": length},
    }
    (bench.scratch / "sweep.yaml").write_text(json.dumps(sweep))
    ours = timed(bench.ropewalk, "run", bench.scratch / "sweep.yaml", "--out", bench.scratch / "run")
    ((loss, beyond),) = sqlite3.connect(bench.scratch / "run/results.db").execute(
        "SELECT loss, loss_beyond FROM results"
    )
    print_header(f"{length} tokens", "seconds", "loss", "loss past 8,192")
    print_row("Ropewalk", ours.seconds, f"{loss:.6f}", f"{beyond:.6f}")

    began = time.perf_counter()
    config = AutoConfig.from_pretrained(name)
    config.rope_parameters |= {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": 8192}
    model = AutoModelForCausalLM.from_pretrained(name, config=config, dtype=torch.float32)
    ids = torch.tensor(AutoTokenizer.from_pretrained(name)(text.read_text(), verbose=False).input_ids[: length + 1])
    with torch.no_grad():
        losses = torch.nn.functional.cross_entropy(
            model(ids[None, :-1], use_cache=False).logits[0], ids[1:], reduction="none"
        )
    print_row("transformers", time.perf_counter() - began, f"{losses.mean():.6f}", f"{losses[8192:].mean():.6f}")
