"""A published checkpoint at the precision that `auto` gives, beside transformers and tokenizers, on all cores."""

import time
from typing import Any

import torch
from huggingface_hub import constants
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.kernels import best_of
from benchmarks.peers import HAS_BF16
from benchmarks.timing import ROUNDS, Bench, print_header, print_row, timed

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SWEEP = {"precision": "bf16" if HAS_BF16 else "fp32", "model": {"pretrained": NAME}}
DTYPE = torch.bfloat16 if HAS_BF16 else torch.float32
LOSS_LENGTH, WINDOWS, TUNING_LENGTH, STEPS, NEW_TOKENS, PROMPT = 4096, 4, 1024, 4, 200, "Once upon a time"


def own_loss_and_decoding(bench: Bench) -> tuple[float, float]:
    """A window's time has its share of loading the weights. That of decoding is less the time for one token."""
    run = bench.run_sweep(SWEEP | {"eval": {"lengths": LOSS_LENGTH, "tokens": WINDOWS * LOSS_LENGTH}})
    ((job, seconds),) = run.rows("SELECT job, seconds FROM jobs")
    generate = (bench.ropewalk, "generate", job, "--out", run.folder, "--prompt", PROMPT, "--tokens")
    long, short = (timed(*generate, count).seconds for count in (NEW_TOKENS + 1, 1))
    return seconds / WINDOWS, long - short


def own_step(bench: Bench) -> float:
    extend = {"finetune_steps": STEPS, "finetune_length": TUNING_LENGTH, "finetune_batch": 1}
    run = bench.run_sweep(SWEEP | {"extend": extend, "eval": {"lengths": 8, "tokens": 8}}, "--workers=1")
    return float(TUNING_LENGTH / run.rows("SELECT max(tokens_per_second) FROM training")[0][0])


@torch.no_grad()
def peer_loss_and_decoding(ids: torch.Tensor, prompt: torch.Tensor) -> tuple[float, float]:
    model: Any = AutoModelForCausalLM.from_pretrained(NAME, dtype=DTYPE)

    def decoding(count: int) -> float:
        return best_of(1, lambda: model.generate(prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False))

    window = ids[:, :LOSS_LENGTH]
    return best_of(2, lambda: model(window, labels=window, use_cache=False)), decoding(NEW_TOKENS + 1) - decoding(1)


def peer_step(ids: torch.Tensor) -> float:
    """As in Ropewalk, the weights and AdamW's moments are fp32."""
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    window = ids[:, :TUNING_LENGTH]

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BF16):
            loss = model(window, labels=window, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return best_of(STEPS - 1, step)


def against_transformers(bench: Bench) -> None:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    ids, prompt = (
        tokenizer(text, return_tensors="pt", verbose=False).input_ids
        for text in (bench.text.read_text()[:100_000], PROMPT)
    )
    rounds = [
        (*own_loss_and_decoding(bench), own_step(bench), *peer_loss_and_decoding(ids, prompt), peer_step(ids))
        for _ in range(ROUNDS)
    ]
    best = [min(seconds) for seconds in zip(*rounds, strict=True)]
    print_header(f"SmolLM2-135M in {SWEEP['precision']}", "Ropewalk, s", "transformers, s", "ratio", "target")
    names = (f"loss at {LOSS_LENGTH}", f"decoding {NEW_TOKENS} tokens", f"a step of fine-tuning at {TUNING_LENGTH}")
    for name, ours, theirs, target in zip(names, best[:3], best[3:], (3, 2.5, 2), strict=True):
        print_row(name, ours, theirs, theirs / ours, target)


def tokenizing(bench: Bench) -> None:
    """Ropewalk's time is all of `plan`, with Python's start. The peer gets pieces, whose ids differ at each cut."""
    tokenizer = AutoTokenizer.from_pretrained(NAME).backend_tokenizer
    print_header("MB", "Ropewalk, s", "its peak, MB", "tokenizers, s", "ratio", "target")
    once = bench.text.read_text()
    for megabytes in (2, 22, 66):
        text = (once * (megabytes * 10**6 // len(once) + 1))[: megabytes * 10**6]
        file, sweep = bench.scratch / f"{megabytes}.txt", bench.scratch / "sweep.yaml"
        file.write_text(text)
        sweep.write_text(f"{{data: {{eval: {file}}}, model: {{pretrained: {NAME}}}}}")
        # The first plan fetches and checks the checkpoint, which is no part of this.
        cache = {"XDG_CACHE_HOME": bench.scratch / "cache", "HF_HOME": constants.HF_HOME}
        timed(bench.ropewalk, "plan", sweep, "--set", f"data.eval={bench.text}", **cache)
        ours = timed(bench.ropewalk, "plan", sweep, **cache)
        began = time.perf_counter()
        for first in range(0, len(text), 1 << 21):
            pieces = [text[at : at + (1 << 15)] for at in range(first, first + (1 << 21), 1 << 15)]
            [piece.ids for piece in tokenizer.encode_batch_fast(pieces, add_special_tokens=False)]
        theirs = time.perf_counter() - began
        print_row(megabytes, ours.seconds, round(ours.peak_megabytes), theirs, theirs / ours.seconds, 0.8)
