import pytest
from harness import wait_for


@pytest.mark.parametrize(
    "resources",
    [{"workers_per_job": 2}, {"workers_per_job": 3, "micro_batch": 1, "activation_checkpointing": True}],
    ids=["two", "three, uneven"],
)
def test_a_gang_gives_the_numbers_of_one_worker(project, resources):
    sweep = {"position": {"encoding": ["rope", "alibi"]}, "train": {"steps": 20, "batch": 8, "lr": 0.01}}
    project.write(**sweep)
    project.run("--out", "alone")
    project.write(**sweep, resources=resources)
    project.run()
    assert project.sql("SELECT DISTINCT workers FROM attempts") == [(resources["workers_per_job"],)]
    for view, order in (("results", "job"), ("training", "job, step"), ("position_losses", "job, position")):
        query = f"SELECT loss FROM {view} ORDER BY {order}"
        together, alone = ([row[0] for row in project.sql(query, folder=folder)] for folder in (None, "alone"))
        assert together == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("member", [0, 1])
def test_killing_a_member_stalls_nothing(project, member):
    # With this lease, a stall would outlast the test.
    project.write(
        train={"steps": 500}, resources={"workers_per_job": 2, "checkpoint_seconds": 0, "lease_seconds": 9999}
    )
    run = project.start("run", "sweep.yaml")
    wait_for(lambda: list(project.folder.glob("checkpoints/*.resume.safetensors")))
    (victim,) = (e for e in project.processes("engine") if e.environ()["OMPI_COMM_WORLD_RANK"] == str(member + 1))
    victim.kill()
    project.finish(run)
    assert project.logs().count("resuming after step") == 2
    assert project.losses() == project.undisturbed_losses("--set", "resources.checkpoint_seconds=300")


def test_a_gang_wider_than_the_workers_is_refused(project):
    project.write(resources={"workers_per_job": 3})
    assert "only 2 workers" in project.run("--workers", "2", status=2).stderr
    assert not project.folder.exists()
