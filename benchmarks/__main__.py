"""python -m benchmarks BUILD [NAME ...] [--text FILE] [--steps N]: measures, and prints Markdown tables."""

import argparse
import importlib
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import Bench

BENCHMARKS = {
    "orchestration": "orchestration.cost_per_job",
    "training": "training.steady_speed",
    "attention": "kernels.attention",
    "reference": "reference.against_peer",
    "checkpoint": "checkpoint.against_transformers",
    "tokenizing": "checkpoint.tokenizing",
    "methods": "methods.against_rope",
    "features": "features.every_feature",
    "gpu-models": "gpu.small_models",
    "gpu-training": "gpu.training",
    "gpu-8b": "gpu_checkpoint.long_loss",
    "gpu-lora": "gpu_checkpoint.lora_step",
    "operations": "gpu.operations",
    "scale": "limits.scale",
    "limits": "limits.limits",
    "memory": "long_context.memory",
    "estimates": "estimates.memory_estimates",
    "gangs": "extending.gang_memory",
    "lora": "extending.lora",
    "pretrained": "long_context.pretrained",
    "modules": "own_work.modules",
    "prompts": "own_work.prompts",
    "search": "searching.against_grid",
    "simulation": "orchestration.simulation",
    "faults": "orchestration.hundred_faults",
}

parser = argparse.ArgumentParser(prog="./dev bench")
parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
parser.add_argument("--text", type=Path, help="the corpus (default: CMake's manual)")
parser.add_argument("--steps", type=int, default=600, help="training steps of the reference sweep")
parser.add_argument("--peer", action="append", metavar="FLAGS", help="run the peer only so, as in --peer='--bf16'")
arguments = parser.parse_intermixed_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is named {unknown.pop()}")


def run(name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(scratch, "text.txt")
        manual = sorted((arguments.build / "share/ropewalk/cmake-manual/").rglob("*.rst"))
        text.write_bytes(b"".join(path.read_bytes() for path in ([arguments.text] if arguments.text else manual)))
        print(f"\n## {name}\n", flush=True)
        module, function = BENCHMARKS[name].split(".")
        measure = getattr(importlib.import_module(f"benchmarks.{module}"), function)
        measure(Bench(arguments.build.resolve(), Path(scratch), text, arguments.steps, arguments.peer))


for name in arguments.names or BENCHMARKS:
    # A child's peak memory counts its parent's, so no benchmark may inherit another's PyTorch.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        process.submit(run, name).result()
