"""Reads rows of prompts and answers, in our own spelling or in RULER's."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ropewalk.prepare.chat import Message
from ropewalk.prepare.readers import check_signature, records_of
from ropewalk.prepare.tokenizing import Request

SCORERS = ("exact", "contains", "contains_any")
ROLES = {"human": "user", "gpt": "assistant"}


@dataclass
class Row:
    place: str
    # A row has either of these two.
    prompt: str | None
    messages: list[Message] | None
    # The answer's beginning, which is given to the model.
    prefix: str
    answers: list[str]
    is_rulers: bool
    max_length: int | None
    max_new_tokens: int | None
    scorer: str | None


def plain_name(name: str) -> str:
    return re.sub("[ -]", "_", name.strip().lower())


def fields_of(record: object) -> dict[str, Any]:
    """A name may be written as a heading. A table has every column in every row, so an empty value counts as none."""
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return {plain_name(name): value for name, value in record.items() if value not in (None, "")}


def has_examples(path: Path, form: str, field: str) -> bool:
    """Whether the file's first row is a prompt, and has no text in `field`."""
    record = next((record for _, record in records_of(path, form)), None)
    names = set(map(plain_name, record)) if isinstance(record, dict) else set()
    return plain_name(field) not in names and bool({"prompt", "messages"} & names or {"input", "outputs"} <= names)


def as_text(value: object, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"`{name}` must be text, not {type(value).__name__}")
    # This refuses half of a surrogate pair, which is no character.
    return str(value).encode().decode()


def as_count(fields: dict[str, Any], name: str, most: int) -> int | None:
    if name not in fields:
        return None
    try:
        if (number := float(fields[name])).is_integer() and 1 <= number <= most:
            return int(number)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"`{name}` must be a whole number from 1 to {most}")


def as_messages(value: object) -> list[Message]:
    turns = (
        [fields_of(turn) for turn in value]
        if isinstance(value, list) and all(isinstance(t, dict) for t in value)
        else []
    )
    if not turns or not all("role" in turn for turn in turns):
        raise ValueError("`messages` must be a list of objects, each with `role` and `content`")
    roles = (as_text(turn["role"], "role").lower() for turn in turns)
    return [
        {"role": ROLES.get(role, role), "content": as_text(turn.get("content", ""), "content")}
        for role, turn in zip(roles, turns, strict=True)
    ]


def one_of(fields: dict[str, Any], *names: str) -> str | None:
    present = [name for name in names if name in fields]
    if len(present) > 1:
        raise ValueError(f"it has both `{present[0]}` and `{present[1]}`")
    return present[0] if present else None


def parse_row(place: str, record: object) -> Row:
    fields = fields_of(record)
    asking = one_of(fields, "prompt", "messages", "input")
    answering = one_of(fields, "answer", "answers", "outputs")
    if asking is None:
        raise ValueError(f"it has no `prompt` or `messages`, only {', '.join(fields)[:200]}")
    messages = as_messages(fields[asking]) if asking == "messages" else None
    if answering is not None:
        value = fields[answering]
        answers = [as_text(answer, answering) for answer in (value if isinstance(value, list) else [value])]
    elif messages and len(messages) > 1 and messages[-1]["role"] == "assistant":
        answers = [messages.pop()["content"]]
    else:
        raise ValueError(f"it has no `answer` or `answers`, only {', '.join(fields)[:200]}")
    # Every output contains an empty answer.
    if not answers or not all(answer.strip() for answer in answers):
        raise ValueError("it has an empty answer")
    scorer = as_text(fields["scorer"], "scorer").lower() if "scorer" in fields else None
    if scorer not in (None, *SCORERS):
        raise ValueError(f"`scorer` must be one of {', '.join(SCORERS)}")
    prefix = one_of(fields, "answer_prefix", "gen_prefix")
    return Row(
        place,
        None if messages else as_text(fields[asking], asking),
        messages,
        as_text(fields[prefix], prefix) if prefix else "",
        answers,
        answering == "outputs",
        as_count(fields, "max_length", 1 << 24),
        as_count(fields, "max_new_tokens", 1 << 16),
        scorer,
    )


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{place}: {error}") from error


def all_rows(request: Request) -> Iterator[Row]:
    for file, form in zip(request["files"], request["formats"], strict=True):
        path = Path(file["path"])
        with blaming(str(path)):
            check_signature(path)
            for place, record in records_of(path, form):
                with blaming(place):
                    # A spreadsheet saves its blank rows too.
                    row = parse_row(f"{path}: {place}", record) if fields_of(record) else None
                if row:
                    yield row


def rows_in_part(request: Request) -> Iterator[Row]:
    """All rows, or those that are `trained` on or `held_out`. The latter are the last tenth."""
    if request["part"] == "all":
        return all_rows(request)
    count = sum(1 for _ in all_rows(request))
    if count < 2:
        raise ValueError("it takes two rows to hold one out: give more, or set eval.prompts")
    first_held_out = count * 9 // 10
    return itertools.islice(
        all_rows(request), *((first_held_out,) if request["part"] == "trained" else (first_held_out, None))
    )
