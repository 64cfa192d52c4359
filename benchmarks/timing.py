"""What every benchmark needs."""

import contextlib
import json
import os
import sqlite3
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


# Each side is timed this often, in turn, and its best counts: a shared machine only ever adds time.
ROUNDS = 2


@dataclass
class Run:
    folder: Path
    seconds: float
    peak_megabytes: float
    # The same among the engines alone, since the Python that plans a small sweep may be larger.
    engine_megabytes: float

    def rows(self, query: str) -> list[Any]:
        with contextlib.closing(
            sqlite3.connect(f"{(self.folder / 'results.db').as_uri()}?immutable=1", uri=True)
        ) as database:
            return database.execute(query).fetchall()


@dataclass
class Bench:
    build: Path
    scratch: Path
    text: Path
    steps: int
    peer_flags: list[str] | None

    @property
    def ropewalk(self) -> Path:
        return self.build / "bin/ropewalk"

    @property
    def package_folder(self) -> Path:
        """Where `import ropewalk` finds this build's package."""
        return self.build / "share/ropewalk/python"

    def run_sweep(self, sections: dict[str, Any], *flags: str) -> Run:
        """In a new folder, and on the benchmark's text unless `sections` names other data."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / "sweep.yaml").write_text(json.dumps({"data": {"train": str(self.text)}} | sections))
        command = [str(self.ropewalk), "run", str(folder / "sweep.yaml"), "--out", str(folder), *flags]
        began, peak, engine_peak = time.perf_counter(), 0, 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                peaks = [peak_kilobytes(process) for process in descendants(run.pid)]
                peak = max([peak, *(size for _, size in peaks)])
                engine_peak = max([engine_peak, *(size for name, size in peaks if name == "ropewalk-engine")])
                time.sleep(0.1)
        if run.returncode != 0:
            raise subprocess.CalledProcessError(run.returncode, run.args)
        return Run(folder, time.perf_counter() - began, peak / 1024, engine_peak / 1024)


def descendants(process: int) -> list[int]:
    try:
        children = [int(child) for child in Path(f"/proc/{process}/task/{process}/children").read_text().split()]
    except OSError:
        return []
    return children + [further for child in children for further in descendants(child)]


def peak_kilobytes(process: int) -> tuple[str, int]:
    """With the program's name."""
    try:
        status = Path(f"/proc/{process}/status").read_text()
        return status.split()[1], int(status.partition("VmHWM:")[2].split()[0])
    except (OSError, IndexError):
        return "", 0


@dataclass
class Timing:
    seconds: float
    peak_megabytes: float


def timed(*command: object, **environment: object) -> Timing:
    """Runs a command whose output is of no interest. It must succeed."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    began = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Timing(time.perf_counter() - began, usage.ru_maxrss / 1024)


def print_row(*values: object) -> None:
    print(
        "| " + " | ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values) + " |",
        flush=True,
    )


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))
