"""Schedules and their trunks, Muon, and validation curves."""

import pytest
import torch
from harness import real_text, steps_lasting
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, get_wsd_schedule


def weights_by_steps(project, folder=None):
    query = """SELECT DISTINCT config ->> '$.train.steps', config ->> '$.extend.finetune_steps', weights FROM
        results JOIN jobs USING (job)"""
    return set(project.sql(query, folder=folder))


def test_wsd_has_the_rates_of_transformers(project):
    project.write(train={"schedule": ["wsd", "constant"], "steps": 40, "warmup": 1, "lr": 0.01})
    project.run()
    for schedule, decay in (("wsd", 4), ("constant", 0)):
        rate = get_wsd_schedule(torch.optim.SGD([torch.zeros(1)], 0.01), 0, decay, 40, decay_type="linear").lr_lambdas[
            0
        ]
        found = project.sql(
            "SELECT lr FROM training JOIN jobs USING (job) WHERE label LIKE ? ORDER BY step", f"%{schedule}%"
        )
        assert [row[0] for row in found] == pytest.approx([0.01 * rate(step) for step in range(40)])


@pytest.mark.parametrize(
    "recipe", [{"schedule": "wsd"}, {"schedule": "constant", "optimizer": "muon"}], ids=["wsd", "constant-muon"]
)
def test_a_longer_training_goes_on_from_the_trunk_and_has_the_bits_of_a_fresh_one(project, recipe):
    project.write(train=recipe | {"steps": 200, "validate_every": 50})
    project.run("--workers", "1")
    project.run("--workers", "1", "--set", "train.steps=400")
    assert f"going on from the trunk after step {180 if recipe['schedule'] == 'wsd' else 200}" in project.logs()
    project.run("--workers", "1", "--set", "train.steps=400", "--out", "fresh")
    assert weights_by_steps(project) == weights_by_steps(project, "fresh")
    for curve in ("SELECT job, step, loss, lr FROM training", "SELECT * FROM validation"):
        assert project.sql(curve) == project.sql(curve, folder="fresh")

    assert len(list(project.folder.glob("checkpoints/*.trunk/*"))) == 2
    project.ropewalk("clean", "--out", "runs/tiny")
    assert len(list(project.folder.glob("checkpoints/*.trunk/*"))) == 2
    project.ropewalk("clean", "--out", "runs/tiny", "--weights")
    assert not list(project.folder.glob("checkpoints/*"))


def test_lengths_of_training_in_one_sweep_share_a_trunk_and_its_cost(project):
    project.write(train={"schedule": "wsd", "steps": [40, 10, 20]})
    trainings = [job for job in project.json("plan", "sweep.yaml", "--jobs")["jobs"] if job["kind"] == "train"]
    assert [job["tokens"] / 64 for job in trainings] == pytest.approx([40 - 18, 10, 20 - 9])
    project.run("--workers", "2")
    assert "trunk after step 9" in project.logs() and "trunk after step 18" in project.logs()

    # A damaged state is passed over for an earlier one.
    (latest,) = project.folder.glob("checkpoints/*.trunk/36.resume.safetensors")
    latest.write_bytes(latest.read_bytes()[:-9])
    project.run("--workers", "2", "--set", "train.steps=50")
    assert project.logs().count("trunk after step 18") == 2


def test_finetunings_share_a_trunk_too(project):
    project.write(
        extend={"finetune_steps": [10, 20], "finetune_length": 32, "finetune_schedule": "wsd", "finetune_warmup": 2}
    )
    project.run("--workers", "1")
    assert "trunk after step 9" in project.logs()
    project.run("--workers", "1", "--set", "extend.finetune_steps=20", "--out", "fresh")
    assert weights_by_steps(project, "fresh") < weights_by_steps(project)


def test_muon_takes_the_steps_of_pytorchs(project, monkeypatch):
    # PyTorch's always orthogonalizes in bf16, whose rounding would hide a small mistake.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    window = real_text()[5000:5017]
    (project.path / "window.txt").write_bytes(window)
    recipe = {"steps": 3, "warmup": 0, "batch": 1, "lr": 0.001, "schedule": "constant", "optimizer": "muon"}
    sizes = {"layers": 2, "dim": 8, "heads": 2, "kv_heads": 1, "ffn_dim": 12}
    project.write(data={"train": "window.txt", "eval": "text.txt"}, model=sizes, train=recipe)
    project.run()
    project.ropewalk("export", project.value("SELECT job FROM results"), "trained")
    project.run("--out", "first", "--set", "train.lr=1e-12")
    project.ropewalk("export", project.value("SELECT job FROM results", folder="first"), "initial", "--out", "first")

    model = AutoModelForCausalLM.from_pretrained(project.path / "initial")
    initial = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    hidden = [weight for name, weight in model.named_parameters() if "_proj" in name]
    rest = [weight for name, weight in model.named_parameters() if "_proj" not in name]
    groups = [
        {"params": [weight for weight in rest if weight.dim() == dim], "weight_decay": 0.1 * (dim - 1)}
        for dim in (1, 2)
    ]
    optimizers = [torch.optim.Muon(hidden, lr=0.01, weight_decay=0.1), torch.optim.AdamW(groups, 0.001, (0.9, 0.95))]
    ids = torch.tensor([list(window)])
    for _ in range(3):
        model.zero_grad()
        model(ids, labels=ids).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimizer in optimizers:
            optimizer.step()
    for name, ours in load_file(project.path / "trained/model.safetensors").items():
        expected = model.get_parameter(name)
        assert (ours - expected).norm() < 0.002 * (expected - initial[name]).norm(), name


def test_validation_is_the_loss_of_an_evaluation_and_changes_no_bit(project):
    sweep = {
        "position": {"encoding": ["rope", "learned"]},
        "extend": [{}, {"scaling": "yarn", "factor": 2, "finetune_steps": 4}],
    }
    project.write(**sweep, eval={"lengths": [16, 32, 40], "sample": None}, train={"steps": 7})
    expected = project.undisturbed_losses()
    assert project.job_names("train.validate_every=3") == project.job_names()
    project.run("--set", "train.validate_every=3")
    assert project.losses() == expected
    last = """SELECT DISTINCT r.loss, v.loss FROM results r JOIN validation v
              ON v.job = coalesce(finetune_job, train_job) AND v.length = r.length
              WHERE step = iif(finetune_job IS NULL, 7, 4)"""
    evaluated, validated = zip(*project.sql(last), strict=True)
    assert len(evaluated) == 6 and validated == pytest.approx(evaluated, abs=1e-5)
    assert project.sql(
        "SELECT DISTINCT step FROM validation JOIN jobs USING (job) WHERE kind = 'train' ORDER BY 1"
    ) == [(3,), (6,), (7,)]


def test_a_validation_curve_survives_a_stop(project):
    steps = steps_lasting(2)
    project.write(train={"steps": steps, "validate_every": steps // 20})
    run = project.start("run", "sweep.yaml")
    project.wait_until_training()
    project.ropewalk("cancel")
    project.finish(run, 130)
    project.run()
    assert "resuming after step" in project.logs()
    assert project.value("SELECT count(*) FROM validation") == 2 * 20
