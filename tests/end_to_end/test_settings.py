"""Other tools have parsed a scale factor and never used it."""

import json

from formulas import FORMULAS
from harness import ROOT, TINY, real_text

BASE = {f"{name}.{key}": value for name in ("data", "model", "train") for key, value in TINY[name].items()}
BASE |= {"precision": "fp32", "model.layers": 2, "train.lr": 0.02, "eval.lengths": 40, "eval.tokens": 500}
# The other texts are cut from the training text.
BASE |= {"data.allow_overlap": True}
YARN = {"extend.scaling": "yarn", "extend.factor": 2, "position.base": 10}
LLAMA3 = {"extend.scaling": "llama3", "extend.factor": 2, "position.base": 10}
LONGROPE = {"extend.scaling": "longrope", "extend.factor": 2, "extend.long_factor": [1, 2, 3, 4]}
LOCAL = {"position.pattern": "LG", "position.window": 5}
TUNED = {"extend.finetune_steps": 2}
LORA = TUNED | {"extend.finetune_method": "lora"}
FITTED = {"extend.scaling": "fitted", "extend.factor": 2, "extend.fit_steps": 2, "extend.fit_batch": 1}
NEEDLE = {"eval.tasks": "needle", "eval.lengths": 64, "eval.depths": 0.5, "eval.samples": 2}
PROBLEMS = dict.fromkeys(["data.train", "data.allow_overlap", "train.length", "eval.lengths", "eval.tokens"])
PROBLEMS |= {"data.task": "flip_flop", "eval.sizes": 8}
# Each key: what else the sweep needs, and the values that must all give different losses.
AXES = {
    "precision": ({}, ["fp32", "bf16", "fp16"]),
    "eval.precision": ({}, ["fp32", "bf16", "fp16"]),
    "eval.sample": ({}, ["spread", "first"]),
    "data.format": ({"data.eval": "rows.jsonl", "data.train": "rows.jsonl"}, ["json", "text"]),
    "data.train": ({}, [["text.txt"], ["other.txt"]]),
    "data.eval": ({}, ["other.txt", "rows.jsonl"]),
    "data.field": ({"data.eval": "rows.jsonl"}, ["text", "other"]),
    "model.block": ({}, ["modern", "classic"]),
    "model.dim": ({}, [16, 24]),
    "model.layers": ({}, [1, 2]),
    "model.heads": ({}, [2, 4]),
    "model.kv_heads": ({}, [1, 2]),
    "model.ffn_dim": ({}, [24, 32]),
    "model.qk_norm": ({}, [False, True]),
    "model.attention_gate": ({}, [False, True]),
    "model.attention_sinks": ({}, [False, True]),
    "model.attention_cap": ({}, [0, 1, 2]),
    "model.logit_cap": ({}, [0, 1, 2]),
    "position.encoding": (
        {"eval.lengths": 16},
        ["none", "learned", "rope", *FORMULAS],
    ),
    "position.base": ({}, [100, 1e4]),
    "position.pairing": ({}, ["half", "adjacent"]),
    "position.rotary_fraction": ({}, [0.5, 1]),
    "position.rotary_kept": ({}, [0.5, 1]),
    "position.pattern": ({"position.window": 5}, ["G", "L", "lg", "GL", "GN"]),
    "position.window": (LOCAL, [5, 6]),
    "position.local_base": (LOCAL, [10, 100]),
    "position.formula": ({"position.encoding": "custom"}, ["-n", "n < L ? 0 : -inf"]),
    "position.parameters": ({"position.encoding": "custom", "position.formula": "-a*n"}, [{"a": 1}, {"a": 2}]),
    "train.length": ({}, [16, 24]),
    "train.steps": ({}, [8, 9]),
    "train.batch": ({}, [4, 5]),
    "train.batch_tokens": ({"train.batch": None}, [64, 96]),
    "train.lr": ({}, [0.01, 0.02]),
    "train.warmup": ({}, [0, 2]),
    "train.schedule": ({"train.steps": 20}, ["cosine", "wsd", "constant"]),
    "train.decay_share": ({"train.schedule": "wsd"}, [0.3, 0.6]),
    "train.optimizer": ({}, ["adamw", "muon"]),
    "train.muon_lr": ({"train.optimizer": "muon"}, [0.01, 0.02]),
    "extend.finetune_schedule": (
        {"extend.finetune_steps": 20, "extend.finetune_length": 32},
        ["cosine", "wsd", "constant"],
    ),
    "train.weight_decay": ({}, [0.1, 1]),
    "train.clip": ({}, [1, 100]),
    "train.document_mask": ({"data.separator": 32}, [False, True]),
    "data.separator": ({"train.document_mask": True}, [10, 32]),
    "train.positions": ({}, ["consecutive", "random", "pose"]),
    "train.position_range": ({"train.positions": "pose"}, [32, 64]),
    "train.seed": ({}, [0, 1]),
    "extend.scaling": (YARN, ["none", "linear", "ntk", "dynamic", "yarn", "yarn_paper", "llama3"]),
    "extend.factor": (YARN, [2, 3, "auto"]),
    "extend.formula": ({"extend.scaling": "custom"}, ["1 + i", "T / L"]),
    "extend.parameters": ({"extend.scaling": "custom", "extend.formula": "a"}, [{"a": 2}, {"a": 3}]),
    "extend.beta_fast": (YARN, [1.2, 32]),
    "extend.beta_slow": (YARN, [0.3, 1]),
    "extend.truncate": (YARN, [False, True]),
    "extend.attention_factor": (YARN, ["auto", 1, 2]),
    "extend.mscale_all_dim": (YARN, [0, 0.5, 1]),
    "extend.mscale": (YARN | {"extend.mscale_all_dim": 1}, [1, 2]),
    "extend.low_freq_factor": (LLAMA3, [0.5, 1]),
    "extend.high_freq_factor": (LLAMA3, [2, 4]),
    "extend.long_factor": (LONGROPE, [[1, 2, 3, 4], [4, 3, 2, 1]]),
    "extend.short_factor": (LONGROPE | {"eval.lengths": 16}, [[1, 1, 1, 1], [2, 1, 1, 1]]),
    "extend.base": ({}, [100, 1e6]),
    "extend.layers": (YARN | LOCAL, ["all", "global", "local"]),
    "extend.log_n": ({}, [False, True]),
    "extend.attention": ({}, ["full", "rerope", "self_extend", "sinks", "dual_chunk", "string"]),
    "extend.chunk_size": ({"extend.attention": "dual_chunk"}, [8, 12]),
    "extend.local_window": ({"extend.attention": "string"}, [1, 2]),
    "extend.encoding": ({}, ["trained", "none"]),
    "extend.query_scale": ({"extend.factor": 2}, ["s", "1 + t / L"]),
    "extend.query_parameters": ({"extend.query_scale": "c"}, [{"c": 2}, {"c": 3}]),
    "extend.then": (TUNED, [{}, {"base": 100}, {"finetune_steps": 1}]),
    "extend.finetune_document_mask": (TUNED | {"data.separator": 32}, [False, True]),
    "extend.finetune_positions": (TUNED | {"extend.factor": 2}, ["consecutive", "random", "pose"]),
    "extend.finetune_position_range": (TUNED | {"extend.finetune_positions": "pose"}, [32, 64]),
    "extend.fit_to": (FITTED | {"train.length": 32}, ["text", "needle", "copy"]),
    "extend.window": ({"extend.attention": "rerope"}, [4, 8]),
    "extend.leak": ({"extend.attention": "rerope"}, [0, 2, 4]),
    "extend.group": ({"extend.attention": "self_extend"}, [2, 4]),
    "extend.sinks": ({"extend.attention": "sinks"}, [0, 4]),
    "eval.lengths": ({}, [15, 16]),
    "eval.tokens": ({}, [400, 500, "all"]),
    "eval.within_documents": ({"data.eval": "rows.jsonl"}, [False, True]),
    "eval.stride": ({}, [5, 6]),
    "train.mix": ({"train.length": 64}, [{"needle": 0}, {"needle": 0.5}, {"needle": 1}, {"copy": 1}]),
    "extend.finetune_steps": ({}, [0, 1, 2]),
    "extend.finetune_length": (TUNED, [16, 20]),
    "extend.finetune_batch": (TUNED, [1, 2]),
    "extend.finetune_lr": (TUNED, [0.01, 0.02]),
    "extend.finetune_warmup": (TUNED, [0, 2]),
    "extend.finetune_mix": (TUNED | {"train.length": 64, "train.mix": {"copy": 1}}, [{"copy": 0}, {"copy": 1}]),
    "extend.finetune_weight_decay": (TUNED, [0, 1]),
    "extend.finetune_clip": (TUNED, [0.01, 100]),
    "extend.finetune_method": (TUNED, ["full", "lora"]),
    "extend.lora_rank": (LORA, [1, 2]),
    "extend.lora_alpha": (LORA, [8, 16]),
    "extend.lora_also": (LORA, [["none"], ["norms"], ["embeddings"], ["norms", "embeddings"]]),
    "extend.seed": (TUNED, [0, 1]),
    "extend.fit_steps": (FITTED, [1, 2]),
    "extend.fit_batch": (FITTED, [1, 2]),
    "eval.depths": (NEEDLE, [[0], [1]]),
    "eval.samples": (NEEDLE, [1, 2]),
    "eval.omit_needle": (NEEDLE, [False, True]),
    "eval.fact": (NEEDLE, ["{name} is {key}", "{name}: {key}"]),
    "eval.question": (NEEDLE, ["{name} is", "{name}:"]),
    "eval.key_digits": (NEEDLE, [3, 4]),
    "eval.distractors": (NEEDLE | {"eval.tasks": "multi_needle"}, [1, 2]),
    "eval.hops": (NEEDLE | {"eval.tasks": "variable_tracking"}, [1, 2]),
    "eval.haystack": (NEEDLE, ["text", "needles"]),
    "eval.protocol": ({"data.eval": "rows.jsonl"}, ["windows", "prefix"]),
    "data.task": (PROBLEMS, ["copy", "reverse", "sort", "parity", "addition", "flip_flop", "mqar"]),
    "train.max_size": (PROBLEMS, [4, 5]),
    "train.min_size": (PROBLEMS, [1, 4]),
    "train.ignore_share": (PROBLEMS | {"eval.ignore_share": 0.5}, [0.1, 0.8]),
    "eval.ignore_share": (PROBLEMS, [0.1, 0.8]),
    "eval.sizes": (PROBLEMS, [5, 6]),
    "eval.copy_tokens": (NEEDLE | {"eval.tasks": "copy"}, [4, 5]),
}
AXES |= {
    f"position.{key}": ({"position.encoding": name}, values)
    for name, module in FORMULAS.items()
    for key, values in module.AXES.items()
}
# test_pretrained.py, test_data.py, test_tasks.py and sweep_test.cpp have what these need.
ELSEWHERE = {"model.pretrained", "model.trained_length", "data.tokenizer", "data.token_bytes", "eval.tasks"}
ELSEWHERE |= {"reach.loss_margin", "reach.accuracy", "data.allow_overlap", "train.validate_every"}
# test_modules.py, test_prompts.py, test_made_up_tasks.py and test_long_ppl.py have these.
ELSEWHERE |= {"position.module", "extend.module", "eval.answers", "eval.evaluator", "eval.short_context"}
ELSEWHERE |= {"eval.prompts", "eval.scorer", "eval.max_new_tokens", "eval.stop", "eval.chat"}


def test_every_setting_is_listed_here(project):
    keys = {
        row["key"]
        for row in project.json("settings")
        if not row["key"].startswith(("resources.", "select.", "search."))
    }
    assert set(AXES) | ELSEWHERE == keys


def test_the_worker_names_no_setting(project):
    sources = "".join(path.read_text() for path in (ROOT / "worker").rglob("*.[chi]*"))
    assert [row["key"] for row in project.json("settings") if f'"{row["key"]}"' in sources] == []


def test_every_setting_changes_the_result(project):
    text = real_text().decode()
    (project.path / "other.txt").write_text(text[::-1])
    rows = ({"text": text[at : at + 99], "other": text[at + 99 : at + 198]} for at in range(0, 9000, 200))
    (project.path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    for key, (needs, values) in AXES.items():
        sweep = {
            name: value for name, value in (BASE | needs | {key: values, "name": key}).items() if value is not None
        }
        (project.path / "sweep.yaml").write_text(json.dumps(sweep))
        project.run("--out", str(project.folder), "--workers", "1")
    losses = "SELECT sweep, loss FROM results UNION SELECT sweep, answer_loss FROM retrieval"
    distinct = dict(project.sql(f"SELECT sweep, count(loss) FROM ({losses}) GROUP BY sweep"))
    assert distinct == {key: len(values) for key, (_, values) in AXES.items()}
