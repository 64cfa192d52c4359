"""Finds the `ropewalk` program, and calls it."""

import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path


class RopewalkError(RuntimeError):
    """A command has failed."""


class InputError(RopewalkError, ValueError):
    """A command has refused its input, and changed nothing."""


def path() -> Path:
    """pip puts the programs inside this package, and CMake puts the package under the programs' share/."""
    package = Path(__file__).resolve().parent
    for prefix in (package / "programs", *package.parents[3:4]):
        if (prefix / "bin/ropewalk").is_file():
            return prefix / "bin/ropewalk"
    raise RopewalkError(
        f"{package} has no programs beside it: install Ropewalk with pip, or build it with `./dev build`"
    )


def sample_text() -> Path:
    """Returns the folder of CMake's manual, which is real text that needs no download."""
    return path().parents[1] / "share/ropewalk/cmake-manual"


def environment() -> dict[str, str]:
    """The programs' helper gets this Python, which has its libraries and those of the user's modules."""
    return {"ROPEWALK_PYTHON": sys.executable, **os.environ}


def flags(options: Mapping[str, object]) -> list[str]:
    """Turns keyword arguments into options. A list repeats its option, and None or False leaves it out."""
    words = []
    for name, given in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={value}")
    return words


def error_for(status: int, stderr: str) -> RopewalkError:
    message = stderr.rpartition("ropewalk: ")[2].strip() or f"ropewalk ended with status {status}"
    return InputError(message) if status == 2 else RopewalkError(message)


def output_of(arguments: Sequence[str | Path], text: str = "") -> str:
    """Runs a quick command with `text` as its input. Its notes become warnings."""
    result = subprocess.run(
        [path(), *arguments], input=text, capture_output=True, encoding="utf-8", errors="replace", env=environment()
    )
    if result.returncode != 0:
        raise error_for(result.returncode, result.stderr)
    for line in result.stderr.splitlines():
        if line.startswith("Note: "):
            warnings.warn(line.removeprefix("Note: "), stacklevel=4)
    return result.stdout


def follow(arguments: Sequence[str | Path], text: str) -> tuple[int, str]:
    """Runs a long command, and shows its progress also in a notebook. Returns its status and its last lines."""
    # In a session of its own it gets each Ctrl-C only once, from here. A second one would keep it from saving its
    # progress.
    with subprocess.Popen(
        [path(), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=environment(),
        start_new_session=True,
    ) as process:
        assert process.stdin is not None and process.stdout is not None
        process.stdin.write(text)
        process.stdin.close()
        last: list[str] = []
        while True:
            try:
                for line in process.stdout:
                    print(line, end="", file=sys.stderr, flush=True)
                    last = [*last[-20:], line]
                return process.wait(), "".join(last)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)


def main() -> None:
    """This is the `ropewalk` that pip installs."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(path(), ["ropewalk", *sys.argv[1:]], environment())
