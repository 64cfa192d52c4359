"""The planner's estimate of each kind of job's memory, beside the peak of an engine that runs it alone."""

import json
import subprocess
import sys
from typing import Any

from benchmarks.timing import Bench, print_header, print_row, timed

MODEL = {"dim": 768, "layers": 6, "heads": 12, "kv_heads": 4}
ONE_STEP = {"length": 1024, "steps": 2, "batch": 1, "warmup": 1}
NARROW = {"dim": 128, "layers": 4, "heads": 8}
CHECKPOINT = {"pretrained": "checkpoint"}
TUNED = {"finetune_steps": 2, "finetune_length": 512, "finetune_batch": 1}
LORA = {"finetune_method": "lora"}
FITTED = {"scaling": "fitted", "factor": 2, "fit_steps": 1, "fit_batch": 1}
# Each case is a sweep, and its names for those of its jobs that are measured, by kind.
CASES: list[tuple[dict[str, Any], dict[str, str]]] = [
    ({"model": MODEL, "train": ONE_STEP, "eval": {"lengths": 4096}}, {"train": "training", "eval": "evaluation"}),
    ({"model": MODEL, "train": ONE_STEP, "precision": "bf16"}, {"train": "training in bf16"}),
    (
        {"model": MODEL, "train": ONE_STEP, "resources": {"activation_checkpointing": True}},
        {"train": "training with activation checkpointing"},
    ),
    ({"model": NARROW, "train": ONE_STEP | {"length": 8192}}, {"train": "training on long sequences"}),
    (
        {"model": NARROW | {"attention_cap": 50, "logit_cap": 30}, "train": ONE_STEP | {"length": 4096}},
        {"train": "training with soft caps"},
    ),
    (
        {
            "model": NARROW,
            "position": {"encoding": "fox"},
            "train": ONE_STEP | {"length": 2048},
            "eval": {"lengths": 4096},
        },
        {"train": "training with FoX", "eval": "evaluation with FoX"},
    ),
    ({"model": NARROW, "position": {"encoding": "fire"}, "train": ONE_STEP}, {"train": "training with FIRE"}),
    (
        {
            "model": NARROW,
            "train": ONE_STEP,
            "extend": TUNED | {"attention": "dual_chunk", "finetune_length": 8192},
            "eval": {"lengths": 16384, "tokens": 16384},
        },
        {"finetune": "fine-tuning with Dual Chunk", "eval": "evaluating that"},
    ),
    ({"model": NARROW, "train": ONE_STEP, "eval": {"tasks": "entropy", "lengths": 4096}}, {"eval": "entropy"}),
    ({"model": CHECKPOINT, "eval": {"lengths": 2048}}, {"eval": "a checkpoint's evaluation"}),
    ({"model": CHECKPOINT, "precision": "auto"}, {"trial": "its precision trial", "eval": "its evaluation in bf16"}),
    (
        {"model": CHECKPOINT, "eval": {"tasks": "needle", "lengths": 2048, "depths": 0, "samples": 1}},
        {"eval": "its retrieval"},
    ),
    ({"model": CHECKPOINT, "extend": TUNED | LORA, "precision": "bf16"}, {"finetune": "LoRA on it"}),
    (
        {
            "model": CHECKPOINT,
            "extend": TUNED | LORA | {"finetune_length": 8192},
            "precision": "bf16",
            "resources": {"activation_checkpointing": True},
        },
        {"finetune": "the same at 8,192, with activation checkpointing"},
    ),
    ({"model": CHECKPOINT, "extend": FITTED}, {"finetune": "fitting its scaling"}),
    (
        {"model": CHECKPOINT, "extend": TUNED, "precision": "bf16"},
        {"finetune": "fine-tuning it", "eval": "evaluating that in bf16"},
    ),
]
MAKE_CHECKPOINT = """
import sys, transformers
sizes = dict(hidden_size=768, intermediate_size=2048, num_hidden_layers=6, num_attention_heads=12)
config = transformers.LlamaConfig(vocab_size=32000, max_position_embeddings=256, num_key_value_heads=4, **sizes)
transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(sys.argv[1])
"""


def memory_estimates(bench: Bench) -> None:
    """An estimate should be within 25% of the peak, and never below it."""
    timed(sys.executable, "-c", MAKE_CHECKPOINT, bench.scratch / "checkpoint")
    sweep, folder, task = (bench.scratch / name for name in ("sweep.yaml", "run", "task.json"))

    def ropewalk(*arguments: object) -> bytes:
        command = ["env", "ROPEWALK_EMULATE_BF16=1", bench.ropewalk, *arguments, "--out", folder]
        return subprocess.check_output([str(word) for word in command], stderr=subprocess.DEVNULL)

    print_header("job", "estimate, MB", "peak, MB", "ratio")
    for sections, names in CASES:
        evaluation = {"lengths": 256} | sections.get("eval", {})
        data = {"train": str(bench.text), "tokenizer": "bytes"}
        scored = {"eval": evaluation | {"tokens": evaluation["lengths"]}}
        sweep.write_text(json.dumps({"precision": "fp32", "data": data} | sections | scored))
        ropewalk("run", sweep)
        for job in json.loads(ropewalk("plan", sweep, "--jobs", "--format", "json"))["jobs"]:
            if job["kind"] not in names:
                continue
            task.write_bytes(ropewalk("logs", job["job"], "--task"))
            peak = timed(
                "sh", "-c", 'exec "$@" 2>/dev/null', "sh", bench.build / "bin/ropewalk-engine", task
            ).peak_megabytes
            estimate = job["memory_bytes"] / 2**20
            print_row(names[job["kind"]], round(estimate), round(peak), estimate / peak)
