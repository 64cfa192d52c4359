"""Tokenizers, token shards and documents."""

import importlib
import io
import json
import random

import numpy as np
import plain_model
import pytest
import torch
from harness import ROOT, real_text, trained_tokenizer
from safetensors.torch import load_file

TEXT = real_text().decode()
DOCUMENTS = [TEXT[at : at + 30 + at % 170] + "é" for at in range(0, 60_000, 211)]


def plain_losses(project, windows):
    (config,) = {row[0] for row in project.sql("SELECT json_remove(config, '$.eval') FROM results")}
    settings = {
        f"{name}.{key}": value
        for name, section in json.loads(config).items()
        if name != "precision"
        for key, value in section.items()
    }
    weights = {name: weight.double() for name, weight in load_file(next(project.folder.glob("checkpoints/*"))).items()}
    return torch.cat([plain_model.losses(settings, weights, torch.tensor([window]))[0] for window in windows])


@pytest.mark.parametrize("like_llama", [False, True])
def test_a_text_in_pieces_gets_the_ids_of_the_whole(project, like_llama):
    tokenizer = trained_tokenizer(project.path, like_llama)
    text = (TEXT + " é😀\r\n") * 25
    (project.path / "text.txt").write_bytes(b"\xef\xbb\xbf" + text.encode())
    project.write(data={"tokenizer": ".", "allow_overlap": True})
    assert "Tokenizing" in project.ropewalk("plan", "sweep.yaml").stderr
    assert project.prepared_tokens("<u2") == tokenizer.encode(text.replace("\r", ""), add_special_tokens=False).ids
    project.env["ROPEWALK_PYTHON"] = "/no/python/is/needed/again"
    assert project.to_run() == 3


def test_each_row_is_tokenized_on_its_own(project):
    tokenizer = trained_tokenizer(project.path, like_llama=True)
    rows = [*DOCUMENTS, TEXT, "the last"]
    (project.path / "rows.jsonl").write_text("".join(json.dumps({"text": row}) + "\n" for row in rows))
    project.write(data={"train": "rows.jsonl", "tokenizer": "."})
    project.to_run()
    expected = [id for row in rows for id in tokenizer.encode(row + "\n\n", add_special_tokens=False).ids]
    assert project.prepared_tokens("<u2") == expected


def test_a_new_model_with_a_tokenizer_that_adds_a_bos(project):
    ids = trained_tokenizer(project.path, like_llama=True).encode(TEXT, add_special_tokens=False).ids
    project.write(data={"tokenizer": "tokenizer.json"}, train={"steps": 30, "lr": 0.02}, eval={"lengths": 40})
    project.run()
    held_out = ids[len(ids) * 9 // 10 :][:501]
    expected = plain_losses(project, [[1, *held_out[at + 1 : at + 41]] for at in range(0, 500, 40)])
    assert project.value("SELECT loss FROM results") == pytest.approx(expected.mean().item(), abs=1e-5)

    np.array(ids, "<u2").tofile(project.path / "plain.bin")
    np.array(ids, "<u4").tofile(project.path / "wide.bin")
    (project.path / "llm.c.bin").write_bytes(
        np.array([20240520, 1, len(ids)] + [0] * 253, "<i4").tobytes() + np.array(ids, "<u2").tobytes()
    )
    for index, part in enumerate(np.array_split(np.array(ids), 2)):
        np.save(project.path / f"shard{index}.npy", part)
    for shards in ("plain.bin", "llm.c.bin", "shard*.npy"):
        assert project.to_run("--set", f"data.train={shards}") == 0
    assert project.to_run("--set", "data.train=wide.bin", "--set", "data.token_bytes=4") == 0
    assert "set data.token_bytes" in project.run("--set", "data.train=wide.bin", status=2).stderr
    np.array([1, 999], "<u2").tofile(project.path / "other.bin")
    assert "has ids up to 999" in project.run("--set", "data.train=other.bin", status=2).stderr


def test_within_documents_scores_the_same_beginnings_at_every_length(project):
    (project.path / "rows.jsonl").write_text("".join(json.dumps({"text": document}) + "\n" for document in DOCUMENTS))
    project.write(
        data={"eval": "rows.jsonl", "allow_overlap": True},
        train={"steps": 30, "lr": 0.02},
        eval={"lengths": [40, 100], "tokens": 550, "within_documents": True},
    )
    project.run()
    long_enough = [list(text)[:101] for document in DOCUMENTS if len(text := (document + "\n\n").encode()) > 100][:5]
    for length, loss, beyond, tokens in project.sql("SELECT length, loss, loss_beyond, tokens FROM results"):
        windows = [text[at : at + length + 1] for text in long_enough for at in range(0, 100, length)]
        expected = plain_losses(project, windows)
        is_beyond = torch.cat([torch.arange(len(window) - 1) >= 16 for window in windows])
        assert (loss, beyond, tokens) == pytest.approx(
            (expected.mean().item(), expected[is_beyond].mean().item(), 500), abs=1e-5
        )
    assert "0 documents of more than 500 tokens" in project.run("--set", "eval.lengths=500", status=2).stderr


def test_a_token_past_the_embedding_matters_only_in_the_text(project):
    project.checkpoint("model", vocab_size=400)
    tokenizer = trained_tokenizer(project.path / "model")
    tokenizer.add_special_tokens(["<extra>"])
    tokenizer.save(str(project.path / "model/tokenizer.json"))
    project.write_for_checkpoint("model", 32, data={"tokenizer": None})
    assert project.to_run() == 1
    (project.path / "text.txt").write_text("An <extra> " + TEXT)
    assert "'<extra>', whose id is 400" in project.run(status=2).stderr


@pytest.mark.parametrize("like_llama", [False, True])
def test_no_cut_changes_an_id(tmp_path, monkeypatch, like_llama):
    monkeypatch.syspath_prepend(ROOT / "python")
    streaming = importlib.import_module("ropewalk.prepare.streaming")
    for name, size in {"PIECE": 300, "SEAM": 120, "BATCH": 5000}.items():
        monkeypatch.setattr(streaming, f"{name}_CHARACTERS", size)
    tokenizer = trained_tokenizer(tmp_path, like_llama)
    draw = random.Random(0)
    for _ in range(10):
        # How a run is split depends on where it begins, which no seam within it can see.
        parts = [
            draw.choice([" ", "-", "=", "é😀", "\n"]) * draw.randrange(250) + TEXT[at : at + draw.randrange(900)]
            for at in draw.sample(range(50_000), draw.randrange(60))
        ]
        pieces = streaming.encode_stream(tokenizer, io.StringIO("".join(parts)).read)
        assert [id for piece in pieces for id in piece] == tokenizer.encode(
            "".join(parts), add_special_tokens=False
        ).ids


def test_digits_keep_their_groups_across_a_cut(monkeypatch):
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers

    monkeypatch.syspath_prepend(ROOT / "python")
    streaming = importlib.import_module("ropewalk.prepare.streaming")
    vocabulary = {token: id for id, token in enumerate(["1", "2", " ", "11", "12", "111"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("1", "1"), ("1", "2"), ("11", "1")]))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d{1,3}"), "isolated")
    for spaces in range(32700, 32703):
        text = " " * spaces + "112" * 250 + "12" * 20 + " " * 33000
        pieces = streaming.encode_stream(tokenizer, io.StringIO(text).read)
        assert [id for piece in pieces for id in piece] == tokenizer.encode(text).ids
