"""Reads a run folder."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ropewalk import program

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | os.PathLike[str]


class Run:
    """A run folder. Each call reads it anew, so it also serves while a sweep runs.

    Keyword options are those of the command, as in `where=["encoding=rope"]`. Views show all of the folder's sweeps,
    and commands only `sweep`, if one is named.
    """

    def __init__(self, folder: PathLike, sweep: str | None = None) -> None:
        self.folder = Path(folder).resolve()
        self.sweep = sweep

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _output(self, command: str, *arguments: str, **options: object) -> str:
        separator = ["--"] if any(argument.startswith("-") for argument in arguments) else []
        return program.output_of([command, f"--out={self.folder}", *program.flags(options), *separator, *arguments])

    def _frame(self, command: str, *arguments: str, **options: object) -> DataFrame:
        # The helper and the `ropewalk` command import this package too, and pandas would slow them.
        from pandas import DataFrame

        frame = DataFrame(**json.loads(self._output(command, *arguments, format="split", **options)))
        # A column with no values would hold None, on which arithmetic fails.
        return frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float)) if len(frame) else frame

    def query(self, sql: str) -> DataFrame:
        """Runs one statement, which can only read."""
        return self._frame("query", sql)

    def view(self, name: str) -> DataFrame:
        return self.query('SELECT * FROM "{}"'.format(name.replace('"', '""')))

    def table(self, **options: object) -> DataFrame:
        """Means and intervals, as `ropewalk results` has them: for example `table(pivot=True, metric="needle")`."""
        return self._frame("results", **{"sweep": self.sweep, **options})

    def best(self, **options: object) -> DataFrame:
        """The best cell at each length, and whether its lead exceeds the noise."""
        return self.table(best=True, **options)

    def latex(self, **options: object) -> str:
        """A table for a paper, with a column for each length unless `pivot` is False."""
        return self._output("results", format="latex", **{"sweep": self.sweep, "pivot": True, **options})

    def figure(self, kind: str, file: PathLike, **options: object) -> Path:
        """Draws loss, positions, needle, training or heatmap into a PDF, SVG or PNG file."""
        self._output("figure", kind, os.fspath(file), **{"sweep": self.sweep, **options})
        return Path(file)

    def report(self) -> Path:
        """Writes report.html, and returns its path."""
        return Path(self._output("report").removesuffix("\n"))

    def tensorboard(self, folder: PathLike) -> Path:
        self._output("tensorboard", os.fspath(folder))
        return Path(folder)

    def export(self, job: str, folder: PathLike, *, adapter: bool = False) -> Path:
        """Writes a job's model as a Hugging Face checkpoint."""
        self._output("export", job, os.fspath(folder), adapter=adapter)
        return Path(folder)

    def status(self) -> DataFrame:
        return self._frame("status")

    def wait(self) -> Run:
        """Returns once the folder is neither queued nor running."""
        self._output("status", watch=True)
        return self

    def cancel(self) -> None:
        self._output("cancel")

    def history(self) -> DataFrame:
        return self._frame("history", sweep=self.sweep)

    def diff(self, *versions: int, **options: object) -> DataFrame:
        """How the results of two versions differ. By default those are the last two."""
        return self._frame("diff", *map(str, versions), **{"sweep": self.sweep, **options})

    def results(self) -> DataFrame:
        """A row for each evaluation of the loss, and so for each seed."""
        return self.view("results")

    def summary(self) -> DataFrame:
        """The mean loss and its interval, by cell and length."""
        return self.view("summary")

    def position_losses(self) -> DataFrame:
        """The loss at each position or bin."""
        return self.view("position_losses")

    def retrieval(self) -> DataFrame:
        """Accuracies, by task, length and depth."""
        return self.view("retrieval")

    def retrieval_outputs(self) -> DataFrame:
        """The prompts and outputs that were kept."""
        return self.view("retrieval_outputs")

    def context_gain(self) -> DataFrame:
        """How much distant text helps."""
        return self.view("context_gain")

    def long_ppl(self) -> DataFrame:
        """The perplexity of the key tokens."""
        return self.view("long_ppl")

    def entropy(self) -> DataFrame:
        """Attention entropy, by layer and position."""
        return self.view("entropy")

    def reach(self) -> DataFrame:
        """Each cell's three lengths."""
        return self.view("reach")

    def fitted_scalings(self) -> DataFrame:
        """The stretch of each of RoPE's pairs."""
        return self.view("fitted_scalings")

    def training(self) -> DataFrame:
        """The training loss, by step."""
        return self.view("training")

    def validation(self) -> DataFrame:
        """The held-out loss, by step and length."""
        return self.view("validation")

    def selection(self) -> DataFrame:
        """Each candidate's score, and which were chosen."""
        return self.view("selection")

    def trials(self) -> DataFrame:
        """A search's trials, by rung."""
        return self.view("trials")

    def labels(self) -> DataFrame:
        """The sweep's own names for its cells."""
        return self.view("labels")

    def jobs(self) -> DataFrame:
        """Every job, with its status and its error."""
        return self.view("jobs")

    def attempts(self) -> DataFrame:
        """Every attempt at a job."""
        return self.view("attempts")

    def warnings(self) -> DataFrame:
        """What could mislead about the results."""
        return self.view("warnings")

    def versions(self) -> DataFrame:
        """Each version's file."""
        return self.view("versions")

    def module_sources(self) -> DataFrame:
        """Each version of a module's file."""
        return self.view("module_sources")

    def precision_trials(self) -> DataFrame:
        """What `precision: auto` found of each checkpoint."""
        return self.view("precision_trials")

    def earlier_results(self) -> DataFrame:
        """Finished jobs that no sweep has any longer."""
        return self.view("earlier_results")


def open(folder: PathLike, sweep: str | None = None) -> Run:
    """Opens a run folder, and raises InputError if it is none."""
    run = Run(folder, sweep)
    run._output("query", "SELECT 1")
    return run
