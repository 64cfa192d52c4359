"""Plans, runs and submits sweeps."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ropewalk import program
from ropewalk.folder import PathLike, Run

# A sweep is a file, or what the file would hold. In a mapping, paths are relative to the current folder.
Sweep = PathLike | Mapping[str, Any]
Overrides = Mapping[str, Any] | None


class JobsFailedError(program.RopewalkError):
    """Some jobs have no result. `run` has those of the others."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"some jobs of {run.folder} have no result: `.run.jobs()` of this error says why")
        self.run = run


def plain(value: Any) -> Any:
    """Turns a path, a range or an array of NumPy's into what JSON has."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value)


def as_yaml(value: Any) -> str:
    return json.dumps(value, default=plain, ensure_ascii=False)


def naming(sweep: Sweep, overrides: Overrides, out: PathLike | None) -> tuple[list[str], str]:
    """Returns the arguments that name the sweep and its folder, and the command's input."""
    options = program.flags(
        {"set": [f"{key}={as_yaml(value)}" for key, value in (overrides or {}).items()], "out": out}
    )
    return (["-", *options], as_yaml(sweep)) if isinstance(sweep, Mapping) else ([os.path.abspath(sweep), *options], "")


def start(command: str, sweep: Sweep, overrides: Overrides, out: PathLike | None, options: list[str]) -> Run:
    arguments, text = naming(sweep, overrides, out)
    place = json.loads(program.output_of(["locate", *arguments], text))
    status, output = program.follow([command, *arguments, *options], text)
    run = Run(place["folder"], place["name"])
    if status == 130:
        raise KeyboardInterrupt
    if status == 1 and "jobs failed" in output:
        raise JobsFailedError(run)
    if status != 0:
        raise program.error_for(status, output)
    return run


def run(sweep: Sweep, *, set: Overrides = None, out: PathLike | None = None, **options: object) -> Run:
    """Runs a sweep, or resumes it. `options` are those of `ropewalk run`, as in `workers=2`."""
    return start("run", sweep, set, out, program.flags(options))


def search(sweep: Sweep, *, set: Overrides = None, out: PathLike | None = None, **options: object) -> Run:
    """Searches a sweep's ranges, or resumes that."""
    return start("search", sweep, set, out, program.flags(options))


def submit(
    sweep: Sweep, *, set: Overrides = None, out: PathLike | None = None, sbatch: Sequence[str] = (), **options: object
) -> Run:
    """Hands a sweep to Slurm, and returns at once. `options` are those of `ropewalk submit`, as in
    `gpus_per_node=8`."""
    return start("submit", sweep, set, out, [*program.flags(options), *(["--", *sbatch] if sbatch else [])])


def plan(sweep: Sweep, *, set: Overrides = None, out: PathLike | None = None, **options: object) -> dict[str, Any]:
    """Checks a sweep, and returns what `ropewalk plan --format json` prints."""
    arguments, text = naming(sweep, set, out)
    planned: dict[str, Any] = json.loads(
        program.output_of(["plan", *arguments, "--format=json", *program.flags(options)], text)
    )
    return planned
