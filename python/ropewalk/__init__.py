"""Runs Ropewalk's sweeps from Python, and returns their results as DataFrames.

run = ropewalk.run("sweep.yaml", set={"train.seed": [0, 1, 2]})
run.results()
"""

from ropewalk.folder import Run, open
from ropewalk.program import InputError, RopewalkError, sample_text
from ropewalk.sweeps import JobsFailedError, plan, run, search, submit

__all__ = [
    "InputError",
    "JobsFailedError",
    "RopewalkError",
    "Run",
    "open",
    "plan",
    "run",
    "sample_text",
    "search",
    "submit",
]
