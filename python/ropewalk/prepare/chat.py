"""How a tokenizer's model is spoken to: its BOS, its chat template and the tokens at which it stops."""

import functools
import json
import re
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from ropewalk.prepare.tokenizing import Request, ids_within, load_tokenizer

Message = dict[str, str]

# These characters are for private use, and mark places in a template's output.
BEGIN, END = "\U000f0000", "\U000f0001"
# Some templates write today's date, which would give the same sweep other prompts each day.
TODAY = date(2024, 7, 26)


class Dialect:
    def __init__(self, request: Request) -> None:
        self.tokenizer = load_tokenizer(request) if request["tokenizer"] else None
        self.bos = [request["bos"]] if request["bos"] >= 0 else []
        texts = {Path(file["path"]).name: Path(file["path"]).read_text("utf-8-sig") for file in request["configs"]}
        config = json.loads(texts.get("tokenizer_config.json", "{}"))
        self.special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        source = texts.get("chat_template.jinja", config.get("chat_template"))
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}.get("default")
        self.source: str | None = source
        # No text has a NUL, so under `bytes` that ends an answer.
        own = self.tokenizer.token_to_id(self.special_tokens.get("eos_token", "")) if self.tokenizer else 0
        listed = json.loads(texts.get("generation_config.json", texts.get("config.json", "{}"))).get("eos_token_id")
        stops = [own, *(listed if isinstance(listed, list) else [listed])]
        self.stop_tokens: list[int] = [token for token in dict.fromkeys(stops) if token is not None]

    def encode(self, texts: list[str]) -> list[list[int]]:
        if self.tokenizer is None:
            return [list(text.encode()) for text in texts]
        return [row.ids for row in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def encode_within(self, text: str) -> list[int]:
        return ids_within(self.tokenizer, text) if self.tokenizer else list(text.encode())

    @functools.cached_property
    def template(self) -> Any:
        """The template is a checkpoint's code, so it runs in Jinja's sandbox, with the names that transformers has."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        def refuse(message: str) -> NoReturn:
            raise ValueError(f"the chat template refuses it: {message}")

        if self.source is None:
            raise ValueError("`messages` and eval.chat need a chat template, and the tokenizer has none")
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        jinja.globals |= {"raise_exception": refuse, "strftime_now": TODAY.strftime} | self.special_tokens
        # transformers has a tag of its own that marks the assistant's words, and writes nothing.
        plain = re.sub(
            r"(\{%[-+]?\s*)(end)?generation\b", lambda tag: tag[1] + ("endif" if tag[2] else "if true"), self.source
        )
        return jinja.from_string(plain)

    def render(self, messages: list[Message], opens_answer: bool) -> str:
        return str(
            self.template.render(messages=messages, add_generation_prompt=opens_answer, tools=None, documents=None)
        )

    def prompt(self, messages: list[Message], prefix: str) -> str:
        """The conversation up to where the model goes on, which is after `prefix` in its own turn."""
        if not prefix.strip():
            return self.render(messages, True)
        return self.render([*messages, {"role": "assistant", "content": prefix.strip() + END}], False).rpartition(END)[
            0
        ]

    def conversation(self, messages: list[Message], prefix: str) -> tuple[list[int], list[bool]]:
        """The tokens, and whether each is scored. Those of the assistant's turns are, with the token that ends each.

        The last turn begins with `prefix`, which is given and so is not scored.
        """
        marked = [
            message | {"content": BEGIN + message["content"].strip() + END}
            if message["role"] == "assistant"
            else message
            for message in messages
        ]
        if prefix.strip():
            marked[-1] = marked[-1] | {"content": f"{prefix.strip()}{BEGIN} {messages[-1]['content'].strip()}{END}"}
        parts = re.split(f"[{BEGIN}{END}]", self.render(marked, False))
        if len(parts) % 2 == 0 or len(parts) == 1:
            raise ValueError("the chat template rewrites the assistant's words, so they can't be found in its output")
        assert self.tokenizer is not None
        encoded = self.tokenizer.encode("".join(parts), add_special_tokens=False)
        ids, offsets = encoded.ids, encoded.offsets
        is_scored, begin = [False] * len(ids), 0
        for before, answer, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            begin += len(before)
            end = begin + len(answer)
            following = [index for index, (first, _) in enumerate(offsets) if end <= first < end + len(after)]
            last = next((index for index in following if ids[index] in self.stop_tokens), None)
            for index, (first, stop) in enumerate(offsets):
                is_scored[index] |= stop > begin and (first < end if last is None else index <= last)
            begin = end
        count = len(ids) - is_scored[::-1].index(True)
        return ids[:count], is_scored[:count]


def stop_tokens(request: Request, _: Path) -> Request:
    return {"ids": Dialect(request).stop_tokens}


def chat_frame(request: Request, _folder: Path) -> Request:
    """The tokens before a user's words, less any BOS, and the text from there to the assistant's."""
    dialect = Dialect(request)
    opening, _, closing = dialect.render([{"role": "user", "content": END}], True).partition(END)
    ids = dialect.encode([opening])[0]
    return {"opening": ids[len(dialect.bos) :] if ids[:1] == dialect.bos else ids, "closing": closing}
