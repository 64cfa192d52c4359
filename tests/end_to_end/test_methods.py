"""The methods that neither the peer nor transformers has."""

import itertools
import json

import plain_model
import pytest
import torch
from formulas import FORMULAS
from harness import ROOT, probe, real_text
from safetensors.torch import load_file

BASE = {"model.dim": 32, "model.layers": 3, "model.heads": 4, "model.kv_heads": 2, "model.ffn_dim": 24}
BASE |= {"position.encoding": "rope", "position.base": 100, "train.length": 16}
ENCODINGS = {
    f"{name}, {case}".rstrip(", "): options
    for name, module in FORMULAS.items()
    for case, options in module.CASES.items()
}
ENCODINGS |= {
    "rope, adjacent and partial": {"pairing": "adjacent", "rotary_fraction": 0.5},
    "rope, p-RoPE": {"rotary_kept": 0.5},
    "rope, mixed layers": {"pattern": "LNG", "window": 7, "local_base": 10},
}
CASES = {
    name: {"position.encoding": name.partition(",")[0]} | {f"position.{key}": value for key, value in options.items()}
    for name, options in ENCODINGS.items()
}
PAPER = {"extend.scaling": "yarn_paper", "extend.factor": 4, "extend.beta_fast": 2, "extend.beta_slow": 0.1}
CASES |= {
    "classic": {"model.block": "classic", "model.kv_heads": 4},
    "caps and QK-norm": {"model.qk_norm": True, "model.attention_cap": 2, "model.logit_cap": 3},
    "the paper's YaRN": PAPER,
    "a new base, on global layers": CASES["rope, mixed layers"] | PAPER | {"extend.base": 1000},
    "log-n": {"extend.log_n": True},
    "ReRoPE": {"extend.attention": "rerope", "extend.window": 8, "extend.leak": 0},
    "leaky ReRoPE": {"extend.attention": "rerope", "extend.window": 8, "extend.leak": 3},
    "Self-Extend": {"extend.attention": "self_extend", "extend.window": 8, "extend.group": 4},
    "sinks": {"extend.attention": "sinks", "extend.window": 8, "extend.sinks": 3},
    "STRING": {"extend.attention": "string", "extend.window": 8, "extend.local_window": 2},
    "Dual Chunk": {"extend.attention": "dual_chunk", "extend.window": 3, "extend.chunk_size": 12},
    "a gain on queries": {"extend.query_scale": "1 + ln(s) * ln(1 + floor((t + 1) / L))", "extend.factor": 3},
    "DroPE": {"extend.encoding": "none"},
    "gate and learned sinks": {"model.attention_gate": True, "model.attention_sinks": True},
    "learned sinks in blocks": CASES["fox, windowed"] | {"model.attention_sinks": True},
}


def compare(path, settings, length, windows):
    text = real_text()[5000 : 5000 + windows * (length + 1)]
    weights, losses, gradients = probe(path, BASE | settings, text, length, gain=8)
    weights = {name: weight.double().requires_grad_() for name, weight in weights.items()}
    expected = plain_model.losses(BASE | settings, weights, torch.tensor(list(text)).view(windows, -1))
    expected.mean().backward()
    torch.testing.assert_close(losses.double(), expected, atol=2e-4, rtol=0)
    for name, gradient in gradients.items():
        assert (gradient - weights[name].grad).norm() <= 1e-3 * weights[name].grad.norm() + 1e-6, name


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_losses_and_gradients_match_the_formula(tmp_path, settings):
    compare(tmp_path, settings, 40, 2)


@pytest.mark.parametrize(
    "name", ["shaw", "fire", "fox, windowed", "rope, mixed layers", "Self-Extend", "sinks", "Dual Chunk"]
)
def test_a_batch_that_takes_several_blocks_of_queries(tmp_path, name):
    compare(tmp_path, CASES[name], 210, 14)


def compare_pack(path, settings, documents, positions=None):
    """Two rows of 12, against each of their documents alone."""
    text, settings = real_text()[5000:5026], BASE | settings
    given = ({"documents": documents} if documents else {}) | ({"positions": sum(positions, [])} if positions else {})
    weights, losses, gradients = probe(path, settings | given, text, 12, gain=8)
    weights = {name: weight.double().requires_grad_() for name, weight in weights.items()}
    expected = []
    for row, window in enumerate(torch.tensor(list(text)).view(2, 1, 13)):
        for first, last in itertools.pairwise([0, *itertools.accumulate(documents[row] if documents else [12])]):
            places = (positions[row] if positions else range(12))[first:last]
            own = {"positions": [place - (places[0] if documents else 0) for place in places]}
            expected.append(plain_model.losses(settings | own, weights, window[:, first : last + 1])[0])
    torch.cat(expected).mean().backward()
    torch.testing.assert_close(losses.double().flatten(), torch.cat(expected), atol=2e-4, rtol=0)
    for name, gradient in gradients.items():
        assert (gradient - weights[name].grad).norm() <= 1e-3 * weights[name].grad.norm() + 1e-6, name


@pytest.mark.parametrize("name", ["learned", "sinusoidal", "alibi", "t5", "fox", "fire", "rope, mixed layers", "log-n"])
def test_a_masked_pack_gives_the_losses_and_gradients_of_its_documents_alone(tmp_path, name):
    settings = CASES.get(name, {"position.encoding": name}) | {"train.length": 12 if name == "learned" else 4}
    compare_pack(tmp_path, settings, [[5, 1, 6], [12]])


@pytest.mark.parametrize("documents", [None, [[4, 8], [9, 3]]])
@pytest.mark.parametrize("encoding", ["rope", "alibi", "learned", "sinusoidal"])
def test_positions_with_gaps(tmp_path, encoding, documents):
    settings = CASES.get(encoding, {"position.encoding": encoding}) | {"train.length": 12, "extend.log_n": True}
    positions = [[0, 1, 2, 20, 21, 22, 23, 24, 25, 26, 27, 28], [3, 5, 6, 9, 14, 15, 22, 30, 31, 40, 44, 47]]
    compare_pack(tmp_path, settings | {"train.positions": "random", "train.position_range": 48}, documents, positions)


def test_xpos_where_its_factors_outgrow_fp32(tmp_path):
    compare(tmp_path, CASES["xpos"] | {"model.layers": 1, "model.dim": 16, "model.attention_cap": 3}, 2400, 1)


@pytest.mark.parametrize("settings,bias", [({}, 0), ({"position.fox_bias": 4}, 4)])
def test_the_gates_of_fox_begin_at_their_bias(project, settings, bias):
    project.write(position={"encoding": "fox"}, train={"steps": 1, "lr": 1e-12})
    project.run(*(f"--set={key}={value}" for key, value in settings.items()))
    (checkpoint,) = (project.folder / "checkpoints").glob("*.safetensors")
    biases = torch.cat([weight for name, weight in load_file(checkpoint).items() if "gate.bias" in name])
    torch.testing.assert_close(biases, torch.full_like(biases, bias))


def test_the_plain_t5_buckets_are_those_of_transformers():
    for table in json.loads((ROOT / "tests/oracle/t5_buckets.json").read_text())["tables"]:
        expected = table["bucket"]
        assert [
            FORMULAS["t5"].bucket(n, table["num_buckets"], table["max_distance"]) for n in range(len(expected))
        ] == expected


def test_alibi_and_ntk_as_formulas_give_the_built_in_results(project):
    alibi = {"encoding": "custom", "formula": "-n * 2 ** (-Steep * (h + 1) / H)", "parameters": {"Steep": [8, 4]}}
    project.write(
        position=[{"encoding": ["alibi", "rope"]}, alibi],
        extend=[{"scaling": "ntk", "factor": 4}, {"scaling": "custom", "formula": "s^(2*i/(d-2))", "factor": 4}],
    )
    rows = project.json("run", "sweep.yaml")
    losses = {(row["encoding"], row["scaling"], row["position.parameters"]): (row["16"], row["40"]) for row in rows}
    assert len(losses) == 5
    assert losses["custom", "none", "Steep=8"] == losses["alibi", "none", None] != losses["custom", "none", "Steep=4"]
    assert losses["rope", "custom", None] == losses["rope", "ntk", None]
    assert len(project.json("results", "--where", "position.parameters.Steep=4")) == 2


def test_results_do_not_depend_on_what_an_engine_ran_before(project):
    scalings = {"scaling": ["none", "dynamic", "yarn"], "factor": 2}
    project.write(extend=scalings, eval={"lengths": [16, 40, 128]})
    project.run("--workers", "1")
    for scaling, length in (("dynamic", 16), ("dynamic", 40), ("none", 40)):
        project.run(
            "--workers",
            "1",
            "--out",
            "one by one",
            "--set",
            f"extend.scaling={scaling}",
            "--set",
            f"eval.lengths={length}",
        )
        assert project.losses("one by one")[0] in project.losses()


@pytest.mark.parametrize("encoding", ["rope", "alibi", "fox"])
def test_evaluation_holds_no_square_matrix(project, encoding):
    # One matrix of 12,000 x 12,000 for each of two heads would be 1.2 GB.
    (project.path / "long.txt").write_bytes(real_text()[::-1])
    project.write(
        data={"eval": "long.txt"}, position={"encoding": encoding}, eval={"lengths": 12_000, "tokens": 12_000}
    )
    project.wrap_engine("ulimit -d 600000")
    project.run("--workers", "2")
    assert project.sql("SELECT DISTINCT outcome FROM attempts") == [("done",)]
