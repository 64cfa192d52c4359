"""Drives the built programs as a user would, in a folder of their own."""

import contextlib
import functools
import json
import math
import os
import shlex
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import numpy
import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROPEWALK_BUILD", ROOT / "build/cpu"))
ROPEWALK = str(BUILD / "bin/ropewalk")
SCRIPTED = {"ROPEWALK_ENGINE": str(BUILD / "tests/scripted-engine")}

TINY = {
    "name": "tiny",
    "precision": "fp32",
    "data": {"train": "text.txt"},
    "model": {"dim": 16, "layers": 1, "heads": 2, "ffn_dim": 24},
    "train": {"length": 16, "steps": 8, "batch": 4, "warmup": 2},
    # Most tests work their expected values out from the text's first tokens.
    "eval": {"lengths": [16, 40], "tokens": 500, "sample": "first"},
}


def real_text():
    manual = BUILD / "share/ropewalk/cmake-manual/manual"
    return b"".join(path.read_bytes() for path in sorted(manual.glob("*.rst")))[:100_000]


def held_out(text):
    return text[len(text) * 9 // 10 :]


def merged(sweep, sections):
    """A key whose new value is None is left out."""
    changed = {
        name: {key: value for key, value in (sweep.get(name, {}) | section).items() if value is not None}
        for name, section in sections.items()
        if isinstance(section, dict)
    }
    return sweep | sections | changed


def loss_in_transformers(model, ids):
    import torch

    ids = torch.tensor(list(ids))
    with torch.no_grad():
        return torch.nn.functional.cross_entropy(model(ids[None, :-1]).logits[0], ids[1:]).item()


def trained_tokenizer(path, like_llama=False):
    """Writes tokenizer.json, with a truncation that must be ignored."""
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = (
        pre_tokenizers.Metaspace() if like_llama else pre_tokenizers.ByteLevel(add_prefix_space=False)
    )
    tokenizer.decoder = decoders.Metaspace() if like_llama else decoders.ByteLevel()
    tokenizer.train_from_iterator(
        [real_text().decode()],
        trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>", "<s>"], show_progress=False),
    )
    if like_llama:
        # The whole text is one word, and only its start gets a space.
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.enable_truncation(10)
    tokenizer.save(str(path / "tokenizer.json"))
    tokenizer.no_truncation()
    return tokenizer


def require(is_present, what):
    """CI installs everything, so there nothing may be skipped for want of a program."""
    if not is_present:
        (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"this needs {what}")


def wait_for(condition, seconds=120):
    """The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


def probe(path, settings, text, length, gain):
    """The engine's initial weights, with the matrices multiplied by `gain`, and its losses and gradients on `text`."""
    from safetensors.torch import load_file

    settings = settings | {"precision": "fp32", "train.seed": 0, "eval.length": length, "gain": gain}
    subprocess.run([BUILD / "tests/gradient-probe", json.dumps(settings), text, path / "probe"], check=True)
    tensors = load_file(path / "probe")
    losses = tensors.pop("losses")
    gradients = {name.removeprefix("gradient."): tensors.pop(name) for name in list(tensors) if "gradient." in name}
    return tensors, losses, gradients


class Project:
    def __init__(self, path):
        self.path = Path(path)
        self.folder = self.path / "runs/tiny"
        (self.path / "text.txt").write_bytes(real_text())
        # Every descendant inherits the mark, which is how `processes` finds ours and nobody else's.
        self.env = {"TEST_MARK": str(path), "XDG_CACHE_HOME": str(self.path / ".cache"), "CUDA_VISIBLE_DEVICES": ""}
        self.write()

    def write_validation_text(self):
        """It shares nothing with text.txt."""
        (self.path / "validation.txt").write_bytes(real_text()[:20_000][::-1])

    def write(self, file="sweep.yaml", **sections):
        """The tiny sweep, with these keys changed."""
        sweep = merged(TINY, sections)
        (self.path / file).write_text(json.dumps(sweep, indent=1))

    def write_for_checkpoint(self, pretrained, length, **sections):
        """A sweep that scores the first window of the text's bytes, with these keys changed."""
        sweep = {
            "name": "tiny",
            "precision": "fp32",
            "model": {"pretrained": pretrained},
            "data": {"eval": "text.txt", "tokenizer": "bytes"},
            "eval": {"lengths": length, "tokens": length, "sample": "first"},
        }
        (self.path / "sweep.yaml").write_text(json.dumps(merged(sweep, sections)))

    def checkpoint(self, name, family="llama", **config):
        """Saves a small random model of transformers', and returns it."""
        import torch
        from transformers import AutoConfig, AutoModelForCausalLM

        torch.manual_seed(0)
        sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {"vocab_size": 256, "max_position_embeddings": 64, "initializer_range": 0.1}
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes | config))
        model.save_pretrained(self.path / name)
        return model.eval()

    def start(self, *arguments, prefix=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([*prefix, ROPEWALK, *arguments], cwd=self.path, env=os.environ | self.env, **options)

    @staticmethod
    def finish(process, status=0):
        out, err = process.communicate(timeout=600)
        assert process.returncode == status, f"{out}\n{err}"
        return subprocess.CompletedProcess(process.args, status, out, err)

    def ropewalk(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def run(self, *arguments, **options):
        return self.ropewalk("run", "sweep.yaml", *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.ropewalk(*arguments, "--format", "json").stdout)

    def to_run(self, *arguments):
        return self.json("plan", "sweep.yaml", *arguments)["to_run"]

    def job_names(self, *overrides):
        arguments = [word for override in overrides for word in ("--set", override)]
        return [job["job"] for job in self.json("plan", "sweep.yaml", "--jobs", *arguments)["jobs"]]

    def sql(self, query, *parameters, folder=None):
        path = self.path / (folder or self.folder) / "results.db"
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            return database.execute(query, parameters).fetchall()

    def value(self, query, *parameters, folder=None):
        return self.sql(query, *parameters, folder=folder)[0][0]

    def rows(self, query, *parameters):
        with contextlib.closing(
            sqlite3.connect(f"{(self.folder / 'results.db').as_uri()}?immutable=1", uri=True)
        ) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(query, parameters)]

    def plain_losses(self, row, windows):
        """From a row of a view: its model, by the formulas of plain_model."""
        import plain_model
        import torch
        from safetensors.torch import load_file

        config = json.loads(row["config"])
        settings = {
            f"{name}.{key}": value
            for name in ("model", "position", "train", "extend")
            for key, value in config[name].items()
        }
        stored = load_file(self.folder / f"checkpoints/{row['finetune_job'] or row['train_job']}.safetensors")
        weights = {name: weight.double() for name, weight in stored.items()}
        return plain_model.losses(settings, weights, torch.tensor([list(window) for window in windows]))

    def losses(self, folder=None):
        return self.sql("SELECT job, status, loss, loss_beyond FROM results ORDER BY job", folder=folder)

    def undisturbed_losses(self, *arguments):
        self.run("--out", "undisturbed", *arguments)
        return self.losses("undisturbed")

    def live(self):
        path = self.folder / "progress.json"
        return json.loads(path.read_text()) if path.exists() else {"workers": [], "launch": None}

    def wait_until_training(self, workers=1, other_than=None):
        """Until that many workers are some way into a training, in a launch other than the one named."""

        def under_way():
            live = self.live()
            busy = [worker for worker in live["workers"] if worker["loss"] >= 0 and 0 < worker["fraction"] < 0.9]
            return len(busy) >= workers and live["launch"] != other_than and live

        return wait_for(under_way)

    def use_hub(self, model):
        """Shares Hugging Face's cache with the tests' own transformers."""
        from huggingface_hub import constants, hf_hub_download

        try:
            hf_hub_download(model, "config.json")
        except OSError:
            pytest.skip(f"{model} can't be downloaded")
        self.env["HF_HOME"] = constants.HF_HOME

    def wrap_engine(self, line):
        wrapper = self.path / "engine.sh"
        wrapper.write_text(f'#!/bin/bash\n{line}\nexec {shlex.quote(str(BUILD / "bin/ropewalk-engine"))} "$@"\n')
        wrapper.chmod(0o755)
        self.env["ROPEWALK_ENGINE"] = str(wrapper)

    def stand_in_for_gpus(self, **answers):
        """Makes each host seem to have an H100, or what tests/programs/stand_in_driver.cpp is told to answer."""
        self.env |= SCRIPTED | {"ROPEWALK_CUDA_DRIVER": str(BUILD / "tests/libstand-in-driver.so")}
        self.env |= {"CUDA_VISIBLE_DEVICES": "0"}
        self.env |= {f"ROPEWALK_DRIVER_{name}": str(value) for name, value in answers.items()}

    def prepared_tokens(self, kind):
        (path,) = self.path.glob(".cache/ropewalk/prepared/*/tokens")
        return numpy.fromfile(path, kind).tolist()

    def logs(self):
        return "".join(path.read_text() for path in sorted((self.folder / "logs").glob("*.log")))

    def processes(self, role=None):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, IndexError):
                if process.environ().get("TEST_MARK") == str(self.path) and role in (None, role_of(process)):
                    found.append(process)
        return found


@functools.cache
def steps_a_second():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        project.write(train={"steps": 400})
        project.run()
        tokens = TINY["train"]["length"] * TINY["train"]["batch"]
        return project.value("SELECT max(tokens_per_second) FROM training") / tokens


def steps_lasting(seconds):
    """Of the tiny model on this machine, so that a training can be caught under way however fast that is."""
    return 200 * math.ceil(seconds * steps_a_second() / 200)


def slow_sweep(seconds=3, **resources):
    resources = {"checkpoint_seconds": 0.2, "lease_seconds": 6} | resources
    return {"train": {"steps": steps_lasting(seconds), "seed": [0, 1]}, "resources": resources}


def role_of(process):
    name = Path(process.cmdline()[0]).name
    return {"prterun": "mpirun", "ropewalk": "supervisor"}.get(name, name.removeprefix("ropewalk-"))
