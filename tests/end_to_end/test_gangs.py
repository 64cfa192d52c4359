"""Workers that share a job: by batch or by sequence, and with their state whole or in shards."""

import signal

import pytest
from harness import wait_for
from testbed import with_hosts

# Three members divide neither the 4 heads, nor the 2 keys, nor the batch, nor a length.
SWEEP = {
    "model": {"heads": 4, "kv_heads": 2, "layers": 2},
    "position": [{"encoding": ["rope", "alibi"]}, {"encoding": "rope", "pattern": "LG", "window": 5}],
    "train": {"steps": 20, "batch": 5, "lr": 0.01, "length": 17, "validate_every": 15},
    "eval": {"lengths": [17, 40], "tokens": 121},
}
NUMBERS = {
    "SELECT loss FROM validation ORDER BY job, length, step",
    "SELECT loss FROM results ORDER BY job",
    "SELECT loss FROM training ORDER BY job, step",
    "SELECT loss FROM position_losses ORDER BY job, position",
    "SELECT value FROM measures ORDER BY job, part",
    "SELECT loss FROM measures ORDER BY job, part",
    "SELECT output FROM retrieval_outputs ORDER BY job, depth, expected",
}


def compare_with_one_worker(project, folder, tolerance=1e-4):
    for query in NUMBERS:
        together, alone = ([row[0] for row in project.sql(query, folder=one)] for one in (folder, "alone"))
        assert together == pytest.approx(alone, abs=tolerance), (folder, query)
    assert project.sql("SELECT DISTINCT status FROM jobs", folder=folder) == [("done",)]


def run_in_gang(project, members, shard, split, *more, tolerance=1e-4):
    folder = f"{members} {shard} {split}"
    resources = f"resources={{workers_per_job: {members}, shard: {shard}, split: {split}, micro_batch: 2}}"
    project.run("--out", folder, "--set", resources, *more)
    compare_with_one_worker(project, folder, tolerance)
    assert project.value(
        "SELECT min(a.workers) FROM attempts a JOIN jobs USING (job) WHERE kind = 'train'", folder=folder
    ) in (members, None)
    logs = "".join(path.read_text() for path in (project.path / folder / "logs").glob("*.log"))
    assert (f"shard: {shard}" in logs, "split: sequence" in logs) == (shard != "none", split == "sequence")


@pytest.mark.parametrize("members", [2, 3, 4])
def test_each_way_gives_the_numbers_of_one_worker(project, members):
    project.write(**SWEEP)
    project.run("--out", "alone")
    for shard in ("none", "optimizer", "all"):
        for split in ("batch", "sequence"):
            run_in_gang(project, members, shard, split)


def test_muon_and_a_trunk_in_shards(project):
    project.write(
        **SWEEP | {"position": {}, "train": SWEEP["train"] | {"optimizer": "muon", "schedule": "wsd", "steps": [6, 12]}}
    )
    project.run("--out", "alone")
    for shard in ("optimizer", "all"):
        run_in_gang(project, 3, shard, "batch", tolerance=1e-3)
        assert list((project.path / f"3 {shard} batch/checkpoints").glob("*.trunk/5.shards/*"))


@with_hosts
def test_a_gang_across_two_hosts(project):
    project.write(**SWEEP)
    project.run("--out", "alone")
    (project.path / "hosts").write_text("node1 slots=2\nnode2 slots=2\n")
    for shard, split in (("optimizer", "batch"), ("all", "sequence")):
        run_in_gang(project, 4, shard, split, "--hostfile", "hosts")
    log = (
        project.path / "4 all sequence/logs" / f"{project.value('SELECT train_job FROM results', folder='alone')}.log"
    ).read_text()
    assert len({line.split()[4] for line in log.splitlines() if line.startswith("== attempt")}) == 2


@pytest.mark.parametrize("emulates_gpu", ["0", "1"])
def test_every_method_and_task_under_a_split(project, emulates_gpu):
    """Some of the three members have no head, and at length 1 no position of their own."""
    project.env["ROPEWALK_EMULATE_GPU"] = emulates_gpu
    encodings = ["rope", "t5", "shaw", "fox", "fire", "kerple", "xpos", "sinusoidal"]
    project.write(
        model={"heads": 2 if emulates_gpu == "0" else 4, "kv_heads": 2, "attention_sinks": emulates_gpu == "0"},
        position={"encoding": encodings},
        extend={"attention": ["full", "dual_chunk"]},
        train={"steps": 3, "batch": 2},
        eval={
            "lengths": 40,
            "tokens": 81,
            "tasks": ["loss", "needle", "entropy", "context_gain"],
            "samples": 1,
            "depths": 0.5,
        },
    )
    project.run("--out", "alone")
    run_in_gang(project, 3, "all", "sequence")


def test_adapters_fits_experts_masks_and_fp16_in_a_gang(project):
    project.checkpoint("dense", tie_word_embeddings=True, num_key_value_heads=1)
    project.checkpoint("sparse", "mixtral", num_key_value_heads=1, num_local_experts=8)
    tuning = {"finetune_steps": 4, "finetune_length": 20, "finetune_batch": 1, "finetune_lr": 1e-3}
    extend = [
        tuning | {"finetune_method": "lora", "lora_also": "embeddings", "finetune_document_mask": True},
        tuning | {"finetune_positions": "pose", "factor": 2},
        {"scaling": "fitted", "factor": 2, "fit_steps": 2, "fit_batch": 2, "fit_to": "needle"},
    ]
    data = {"train": "text.txt", "eval": None, "separator": 32}
    project.write_for_checkpoint(["dense", "sparse"], 40, data=data, extend=extend)
    project.run("--out", "alone")
    for shard, split in (("all", "batch"), ("all", "sequence"), ("optimizer", "sequence")):
        run_in_gang(project, 3, shard, split)
    project.write(precision="fp16")
    project.run("--out", "alone")
    run_in_gang(project, 2, "all", "batch", tolerance=0.01)


@pytest.mark.parametrize(
    ("member", "shard", "split"),
    [(0, "none", "batch"), (1, "optimizer", "batch"), (0, "all", "sequence"), (1, "all", "sequence")],
)
def test_killing_a_member_stalls_nothing_and_changes_nothing(project, member, shard, split):
    # With this lease, a stall would outlast the test.
    resources = {"workers_per_job": 2, "checkpoint_seconds": 0, "lease_seconds": 9999, "shard": shard, "split": split}
    project.write(train={"steps": 100}, resources=resources)
    run = project.start("run", "sweep.yaml")
    wait_for(lambda: list(project.folder.glob("checkpoints/*.resume.safetensors")))
    (victim,) = (e for e in project.processes("engine") if e.environ()["OMPI_COMM_WORLD_RANK"] == str(member + 1))
    victim.kill()
    project.finish(run)
    assert project.logs().count("resuming after step") == 2
    assert project.losses() == project.undisturbed_losses("--set", "resources.checkpoint_seconds=300")
    assert len(list(project.folder.glob("checkpoints/*"))) == 1


def stop_after_a_checkpoint(project, resources):
    before = [path.stat().st_ino for path in project.folder.glob("checkpoints/*.resume.safetensors")]
    run = project.start("run", "sweep.yaml", "--set", f"resources={{checkpoint_seconds: 0.05, {resources}}}")
    wait_for(lambda: [path.stat().st_ino for path in project.folder.glob("checkpoints/*.resume.safetensors")] != before)
    run.send_signal(signal.SIGINT)
    run.communicate()


def test_shards_resume_on_a_gang_of_another_size(project):
    project.write(train={"steps": 300})
    project.run("--out", "alone")
    stop_after_a_checkpoint(project, "workers_per_job: 3, shard: all")
    assert len({path.name.rsplit("-", 1)[1] for path in project.folder.glob("checkpoints/*.shards/*.safetensors")}) == 3
    stop_after_a_checkpoint(project, "workers_per_job: 2, shard: optimizer")
    stop_after_a_checkpoint(project, "workers_per_job: 4, shard: all, split: sequence")
    project.run()
    assert project.logs().count("resuming after step") == 2 + 4 + 1
    compare_with_one_worker(project, None)


def test_a_damaged_shard_makes_every_member_begin_again(project):
    project.write(train={"steps": 100})
    project.run("--out", "alone")
    stop_after_a_checkpoint(project, "workers_per_job: 2, shard: all")
    for shard in project.folder.glob("checkpoints/*.shards/*-1.safetensors"):
        shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    project.run("--set", "resources={workers_per_job: 2, shard: all}")
    assert "starting from the beginning" in project.logs() and "resuming" not in project.logs()
    compare_with_one_worker(project, None)


def test_a_gang_wider_than_the_workers_is_refused(project):
    project.write(resources={"workers_per_job": 3})
    assert "only 2 workers" in project.run("--workers", "2", status=2).stderr
    assert not project.folder.exists()
