"""The matrix rate, which is the ceiling, and attention beside PyTorch's. All on one thread."""

import functools
import subprocess
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from benchmarks.timing import ROUNDS, Bench, print_header, print_row

LENGTH, HEADS, SIZE, WINDOW = 8192, 8, 64, 1024


def best_of(calls: int, work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(once() for _ in range(calls))


def own_seconds(bench: Bench, *arguments: str) -> float:
    return float(subprocess.check_output([bench.build / "tests/kernel-timer", *arguments]))


def matrix_rate(bench: Bench, bf16: bool) -> float:
    """FLOP/s of the fastest way to do the reference model's largest product."""
    torch.set_num_threads(1)
    x, weight = (torch.randn(rows, 128, dtype=torch.bfloat16 if bf16 else torch.float32) for rows in (1024, 704))
    ways = [(x, weight)] if bf16 else [(x, weight), (x.to_mkldnn(), weight.to_mkldnn())]
    seconds = [best_of(100, functools.partial(F.linear, *operands)) for operands in ways]
    return 2 * 1024 * 128 * 704 / min(*seconds, own_seconds(bench, "product", "bf16" if bf16 else "fp32"))


def peer_attention(kind: str) -> Callable[[], object]:
    q, k, v = torch.randn(3, 1, HEADS, LENGTH, SIZE)
    if kind == "causal":
        return lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True)
    slopes, by_distance = 2.0 ** -torch.arange(1, HEADS + 1), torch.randn(HEADS, LENGTH)
    terms: dict[str, Any] = {
        "alibi": lambda score, _, head, t, j: score - slopes[head] * (t - j),
        "t5": lambda score, _, head, t, j: score + by_distance[head, (t - j).abs()],
    }
    reach = WINDOW if kind == "window" else LENGTH
    mask = create_block_mask(lambda _b, _h, t, j: (t >= j) & (t - j < reach), None, None, LENGTH, LENGTH, "cpu")
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda: compiled(q, k, v, terms.get(kind), mask)


@torch.no_grad()
def attention(bench: Bench) -> None:
    ceiling = matrix_rate(bench, bf16=False)
    print(f"The ceiling is {ceiling / 1e9:.0f} GFLOP/s in fp32.\n")
    print_header("forward", "Ropewalk, s", "peer, s", "ratio", "share of the ceiling", "the peer's")
    for kind in ("causal", "alibi", "t5", "window"):
        peer = peer_attention(kind)
        peer()
        rounds = [(own_seconds(bench, "attention", kind), best_of(2, peer)) for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        pairs = WINDOW * (LENGTH - WINDOW / 2) if kind == "window" else LENGTH**2 / 2
        ideal = 4 * HEADS * SIZE * pairs / ceiling
        print_row(kind, ours, theirs, theirs / ours, ideal / ours, ideal / theirs)
