"""Sweeps under Slurm and across hosts, with time limits and lost hosts."""

import contextlib
import os
import signal

import psutil
import pytest
from harness import BUILD, slow_sweep, steps_lasting, wait_for
from testbed import shell, start_again_now, state_of, submit, with_hosts, with_slurm


@pytest.mark.parametrize("launcher", ["mpirun", "srun"])
@with_slurm
def test_a_requeued_sweep_gives_the_same_losses_bit_for_bit(project, launcher):
    project.write(**slow_sweep(seconds=5, checkpoint_seconds=1000))
    expected = project.undisturbed_losses("--workers", "2")
    job = submit(project, "--time", "1:00:00", "--launcher", launcher)
    (project.path / "sweep.yaml").write_text("later edits change nothing")

    # First as Slurm warns of the time limit, then as it preempts with no warning.
    first = project.wait_until_training(2)
    shell("scancel", "--batch", "--signal=USR1", job)
    start_again_now(job)
    project.wait_until_training(2, other_than=first["launch"])
    assert project.logs().count("resuming after step") == 2
    shell("scontrol", "requeue", job)
    start_again_now(job)
    wait_for(lambda: not state_of(job))
    assert project.losses() == expected
    assert "ExitCode=0:0" in shell("scontrol", "show", "job", job)


@with_slurm
def test_update_status_and_cancel(project):
    project.write(train={"steps": 1_000_000})
    assert "won't take" in project.ropewalk("submit", "sweep.yaml", "--partition", "absent", status=2).stderr
    assert not project.folder.exists()
    job = submit(project, "--", "--hold")
    assert "already queued" in project.ropewalk("submit", "sweep.yaml", status=2).stderr
    submit_update = ("submit", "sweep.yaml", "--update", "--set")
    project.ropewalk(*submit_update, "eval.lengths=[16]")
    assert [(row["state"], row["jobs"], row["slurm_job"]) for row in project.json("status")] == [("queued", 2, job)]

    shell("scontrol", "release", job)
    project.wait_until_training()
    assert f"(Slurm job {job})" in project.run(status=2).stderr
    project.ropewalk(*submit_update, "train.steps=[5, 1000000]")
    wait_for(lambda: project.value("SELECT count(loss) FROM results") == 2)
    assert project.sql("SELECT attempts FROM jobs WHERE status = 'running'") == [(1,)]
    project.ropewalk("cancel")
    wait_for(lambda: not state_of(job))
    assert project.json("status")[0]["state"] == "stopped"
    assert len(list(project.folder.glob("checkpoints/*.resume.safetensors"))) == 1


@pytest.mark.parametrize("ending", ["", "\\n"], ids=["plain", "backslash"])
@with_slurm
def test_names_and_paths_stay_text(project, ending):
    name = """a b'c"d $(touch marker) `touch marker` %j #x""" + ending
    folder = project.path / name
    project.write(name=name)
    script = project.ropewalk("submit", "sweep.yaml", "--out", str(folder), "--dry-run").stdout
    assert not folder.exists()
    project.env["SBATCH_JOB_NAME"] = "from a profile"
    job = submit(project, "--out", str(folder), "--", "--comment", "two words")
    assert shell("squeue", "--noheader", "--format=%j|%k", "--jobs", job) == name + "|two words"
    wait_for(lambda: not state_of(job))
    assert project.sql("SELECT DISTINCT sweep, status FROM jobs", folder=folder) == [(name, "done")]
    assert "Loss in nats" in (folder / "logs/slurm.log").read_text()
    assert script.startswith("#!/bin/sh\n")
    assert not list(project.path.rglob("marker"))


@with_hosts
def test_a_sweep_outlives_a_killed_host_and_one_that_is_cut_off(project):
    # The trainings must be caught under way in two launches, also where the machine's load changes meanwhile.
    project.write(
        train={"steps": steps_lasting(8), "seed": [0, 1, 2]}, resources={"checkpoint_seconds": 0.3, "lease_seconds": 4}
    )
    (project.path / "hosts").write_text("node1 slots=1\nnode2 slots=1\nnode3 slots=1\n")
    # One core for each, so that they round as the undisturbed workers do.
    one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    run = project.start("run", "sweep.yaml", "--hostfile", "hosts", prefix=one_core)

    first = project.wait_until_training(3)
    assert [worker["host"] for worker in first["workers"]] == ["node1", "node2", "node3"]
    for process in shell("ip", "netns", "pids", "node3").split():
        # A child may have died with its parent already.
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)
    shell("ip", "netns", "delete", "node3")
    second = project.wait_until_training(2, other_than=first["launch"])
    assert [worker["host"] for worker in second["workers"]] == ["node1", "node2"]
    shell("ip", "link", "set", "node2", "down")
    project.finish(run)

    assert [worker["host"] for worker in project.live()["workers"]] == ["node1"]
    assert project.losses() == project.undisturbed_losses("--workers", str(psutil.cpu_count()))
    wait_for(lambda: not project.processes("engine") and not project.processes("worker"))


@with_hosts
def test_a_gang_spans_hosts(project):
    project.write(resources={"workers_per_job": 2})
    (project.path / "hosts").write_text("node2 slots=1\nnode3 slots=1\n")
    project.run("--hostfile", "hosts")
    assert project.sql("SELECT DISTINCT host, workers FROM attempts") == [("node2", 2)]
    alone = project.undisturbed_losses("--set", "resources.workers_per_job=1")
    assert [row[2] for row in project.losses()] == pytest.approx([row[2] for row in alone], abs=1e-5)


@pytest.mark.parametrize("launcher", ["mpirun", "srun"])
@with_slurm
def test_a_slurm_job_spans_nodes_and_outlives_one(project, launcher):
    project.write(
        train={"steps": steps_lasting(1.2)},
        resources={"workers_per_job": 3, "checkpoint_seconds": 0.3, "lease_seconds": 6},
    )
    job = project.ropewalk(
        "submit", "sweep.yaml", "--nodes", "3", "--workers", "3", "--launcher", launcher
    ).stdout.split()[-1]
    first = project.wait_until_training()
    assert [worker["host"] for worker in first["workers"]] == ["node1", "node2", "node3"]
    for process in shell("ip", "netns", "pids", "node3").split():
        # A child may have died with its parent already.
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)
    shell("scontrol", "update", "nodename=node3", "state=down", "reason=test")
    wait_for(lambda: not state_of(job), 300)
    assert project.sql("SELECT DISTINCT status FROM jobs") == [("done",)], project.logs()[-3000:]
    assert [worker["host"] for worker in project.live()["workers"]] == ["node1", "node2"]
    assert "resuming after step" in project.logs()


@pytest.mark.parametrize("asking", [["--gpus-per-node", "8"], ["--", "--gres=gpu:8"]])
def test_a_cpu_build_asks_for_no_gpus(project, asking):
    submit = ["submit", "sweep.yaml", "--dry-run"]
    if "ROPEWALK_CUDA:BOOL=OFF" in (BUILD / "CMakeCache.txt").read_text():
        assert "would leave the GPUs idle" in project.ropewalk(*submit, *asking, status=2).stderr
    assert "8" in project.ropewalk(*submit, "--allow-idle-gpus", *asking).stdout
