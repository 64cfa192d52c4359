"""Writes curves as TensorBoard's event files."""

import itertools
import re
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

# With a fixed name, writing the curves again replaces them and touches no other file.
FILE_NAME = "events.out.tfevents.0.ropewalk"


def folder_name(text: str) -> str:
    """A label may hold slashes, dots and formulas."""
    return re.sub(r"[^\w.=+, -]|^\.", "_", text).encode()[:200].decode(errors="ignore")


def write_events(request: dict[str, Any], _folder: Path) -> dict[str, int]:
    """Each row of `scalars` is a sweep, a run's label and id, a tag, a step, a value and a time."""
    count = 0
    for (sweep, label, identity), rows in itertools.groupby(request["scalars"], key=lambda row: row[:3]):
        folder = Path(request["folder"], folder_name(sweep), f"{folder_name(label)} {identity[:6]}")
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / FILE_NAME).open("wb") as file:
            writer = RecordWriter(file)
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            for *_, tag, step, value, time in rows:
                summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
                writer.write(Event(wall_time=time, step=step, summary=summary).SerializeToString())
        count += 1
    return {"runs": count}
