"""The steps that turn rows of prompts and answers into what an engine trains on, or is asked."""

import hashlib
import itertools
import json
import unicodedata
from array import array
from collections.abc import Iterator
from pathlib import Path

from ropewalk.prepare.chat import Dialect, Message
from ropewalk.prepare.rows import Row, blaming, rows_in_part
from ropewalk.prepare.tokenizing import Request

SCORED = 1 << 31
# An evaluation holds this many new tokens at most, over all of its rows.
MAX_OUTPUT_TOKENS = 1 << 25


class Reader:
    """Words and tokenizes the rows, and gathers what both steps say of them."""

    def __init__(self, request: Request) -> None:
        self.request, self.dialect = request, Dialect(request)
        self.digest, self.hashes, self.trial = hashlib.sha256(), bytearray(), array("I")
        self.rows = self.chats = 0

    def messages_of(self, row: Row) -> list[Message] | None:
        """The row as a conversation, or None if it is given to the model as it is."""
        if row.messages and self.request["chat"] is False:
            raise ValueError("it has `messages`, which need the chat template, and eval.chat is false")
        if row.prompt is not None and self.request["chat"] is True:
            return [{"role": "user", "content": row.prompt}]
        return row.messages

    def text_of(self, row: Row) -> str:
        with blaming(row.place):
            if messages := self.messages_of(row):
                return self.dialect.prompt(messages, row.prefix)
        assert row.prompt is not None
        # RULER's prefixes begin with a space, and lm-evaluation-harness adds one to its own.
        is_apart = not row.prefix or row.prefix[0].isspace() or row.prompt[-1].isspace()
        return row.prompt + ("" if is_apart else " ") + row.prefix

    def prompts(self) -> Iterator[tuple[Row, list[int]]]:
        rows = rows_in_part(self.request)
        # The tokenizer spreads a batch over the cores.
        while batch := list(itertools.islice(rows, 64)):
            for row, ids in zip(batch, self.dialect.encode([self.text_of(row) for row in batch]), strict=True):
                is_chat = self.messages_of(row) is not None
                asked = json.dumps([row.prompt, row.messages, row.prefix]).encode()
                self.hashes += hashlib.sha256(asked).digest()[:8]
                self.digest.update(asked + json.dumps([row.answers, row.scorer, row.max_new_tokens]).encode())
                self.rows, self.chats = self.rows + 1, self.chats + is_chat
                # A chat template writes its own BOS.
                yield row, ids if is_chat else self.dialect.bos + ids

    def check(self, row: Row, ids: list[int]) -> None:
        """Every sequence that an engine gets goes through this."""
        if not ids:
            raise ValueError(f"{row.place}: the tokenizer makes no token of the prompt")
        if max(ids) >= (rows := self.request["vocabulary"]):
            raise ValueError(
                f"{row.place}: it has the token {max(ids)}, and the model's embedding has only {rows} rows"
            )
        self.trial.extend(ids[: self.request["trial_tokens"] - len(self.trial)])

    def finish(self, folder: Path, note: str, warnings: list[str]) -> Request:
        if self.rows == 0:
            raise ValueError("it has no rows")
        (folder / "hashes").write_bytes(self.hashes)
        # A trial needs at least a few targets.
        (folder / "trial").write_bytes(self.trial * (1 + 8 // len(self.trial)))
        if self.chats:
            note += f", {self.chats} of them under the chat template"
        elif self.dialect.source and self.request["chat"] == "auto":
            note += ", as they are: `eval.chat: true` would apply the chat template"
        return {"digest": self.digest.hexdigest(), "notes": [note], "warnings": warnings}


def example_of(reader: Reader, row: Row, prompt: list[int]) -> tuple[list[int], list[bool]]:
    dialect = reader.dialect
    # RULER's outputs are all wanted. Other answers are alternatives, of which the first is learned.
    answer = ", ".join(row.answers) if row.is_rulers else row.answers[0]
    if messages := reader.messages_of(row):
        return dialect.conversation([*messages, {"role": "assistant", "content": answer}], row.prefix)
    gap = " " if row.prefix[-1:].strip() and answer[0].strip() else ""
    ids = dialect.encode_within(gap + answer) + (dialect.stop_tokens[:1] or dialect.encode_within("\n"))
    return prompt + ids, [False] * len(prompt) + [True] * len(ids)


def examples(request: Request, folder: Path) -> Request:
    """Writes `examples`, which worker/data/examples.h reads."""
    reader, ends, tokens = Reader(request), array("I"), array("I")
    longest = scored = 0
    for row, prompt in reader.prompts():
        with blaming(row.place):
            ids, is_scored = example_of(reader, row, prompt)
        reader.check(row, ids)
        tokens.extend(token + SCORED * scores for token, scores in zip(ids, is_scored, strict=True))
        ends.append(len(tokens))
        longest, scored = max(longest, len(ids) - 1), scored + sum(is_scored)
    with open(folder / "examples", "wb") as file:
        file.writelines((array("I", [len(ends)]), ends, tokens))
    note = f"has {len(ends)} examples to train on, of up to {longest} tokens and with {scored} scored in all"
    return reader.finish(folder, note, []) | {"longest": longest}


def folds_of(answers: list[str]) -> dict[str, str]:
    letters = {letter for answer in answers if not answer.isascii() for letter in answer if not letter.isascii()}
    forms = {form for letter in letters for form in (letter, letter.upper(), letter.lower()) if len(form) == 1}
    return {form: form.upper().lower() for form in sorted(forms) if len(form.upper().lower()) == 1}


def question_of(reader: Reader, row: Row, prompt: list[int]) -> tuple[Request, int]:
    """A Question of schema/model/question.h, and how many tokens its answer takes."""
    request = reader.request
    scorer = row.scorer or request["scorer"] or ("contains" if row.is_rulers else "exact")
    # A model writes an accent as part of its letter, unless it copies it from a prompt that doesn't.
    is_composed = unicodedata.is_normalized("NFC", f"{row.prompt}{row.messages}")
    answers = [(unicodedata.normalize("NFC", answer) if is_composed else answer).strip() for answer in row.answers]
    sizes = [len(ids) for ids in reader.dialect.encode(answers)]
    answer_tokens = sum(sizes) if scorer == "contains" else max(sizes)
    # A model may spell an answer in other tokens than the tokenizer does, and with white space around it.
    enough = 2 * answer_tokens + 4 if scorer == "exact" else max(2 * answer_tokens, 128)
    is_one_line = scorer == "exact" and not any("\n" in answer for answer in answers)
    question = {
        "prompt": prompt,
        "answers": answers,
        "new_tokens": row.max_new_tokens or request["max_new_tokens"] or enough,
        "scorer": scorer,
        "stop_tokens": reader.dialect.stop_tokens,
        "stop": request["stop"] or ("\n" if is_one_line else ""),
        "folds": folds_of(answers),
    }
    return question, answer_tokens


def prompts(request: Request, folder: Path) -> Request:
    """Writes a file of questions for each length, under that number."""
    reader, groups, overlong = Reader(request), dict[int, dict[str, int]](), dict[int, int]()
    for row, prompt in reader.prompts():
        reader.check(row, prompt)
        question, answer_tokens = question_of(reader, row, prompt)
        needed, new_tokens = len(prompt) + answer_tokens, question["new_tokens"]
        holding = (length for length in request["lengths"] if length >= needed)
        length = row.max_length or min(holding, default=1 << (needed - 1).bit_length())
        # Results can be compared only if the same rows stand at each length.
        reader.digest.update(str(length).encode())
        # A chat template adds a little to a prompt that was made without it.
        if needed > 1.05 * length:
            overlong[length] = max(overlong.get(length, 0), needed)
        own = {"needed": needed - 1, "longest": len(prompt) + new_tokens - 1, "new_tokens": new_tokens}
        group = groups.setdefault(length, own | {"rows": 0})
        group |= {name: max(group[name], value) for name, value in own.items()} | {"rows": group["rows"] + 1}
        if group["rows"] * group["new_tokens"] > MAX_OUTPUT_TOKENS:
            raise ValueError(f"{row.place}: the rows of length {length} could decode over 2^25 tokens in all")
        with open(folder / str(length), "a") as file:
            print(json.dumps(question, separators=(",", ":")), file=file)
    counts = ", ".join(f"{groups[length]['rows']} at {length}" for length in sorted(groups))
    warnings = [
        f"has rows with a max_length of {length} that take up to {needed} tokens under this tokenizer"
        for length, needed in sorted(overlong.items())
    ]
    return reader.finish(folder, f"has {reader.rows} prompts ({counts})", warnings) | {"groups": groups}
