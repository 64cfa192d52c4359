"""The step that gives LongPPL's evaluator the tested model's windows, in its own tokens."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

from ropewalk.prepare.tokenizing import Request, load_tokenizer


def read_pieces(files: list[Request]) -> list[bytes]:
    """The inverse of what `describe` writes. Bytes have no file."""
    if not files:
        return [bytes([byte]) for byte in range(256)]
    pieces = []
    with open(files[0]["path"], "rb") as file:
        while size := file.read(4):
            pieces.append(file.read(int.from_bytes(size, "little")))
    return pieces


def encode_bytes(tokenizer: Any, raw: bytes) -> tuple[list[int], list[int]]:
    """The ids, and the byte at which each ends."""
    if tokenizer is None:
        return list(raw), list(range(1, len(raw) + 1))
    # A window may begin or end within a character. Each such byte stays one character, so no place moves.
    text = re.sub("[\udc80-\udcff]", "?", raw.decode(errors="surrogateescape"))
    places = [0, *itertools.accumulate(len(letter.encode()) for letter in text)]
    encoded = tokenizer.encode(text, add_special_tokens=False)
    return encoded.ids, list(itertools.accumulate((places[end] for _, end in encoded.offsets), max))


def retokenize(request: Request, folder: Path) -> Request:
    """Writes `windows`, which schema/tasks/key_tokens.h describes, and answers with its RowsSize."""
    pieces = read_pieces(request["pieces"])
    tokenizer = load_tokenizer(request) if request["tokenizer"] else None
    longest = 1
    with open(folder / "windows", "w") as file:
        for ids in request["windows"]:
            own = [pieces[token] for token in ids]
            ends = list(itertools.accumulate(map(len, own)))
            if not request["is_same"]:
                ids, ends = encode_bytes(tokenizer, b"".join(own))
            if max(ids, default=0) >= request["vocabulary"]:
                raise ValueError(f"the text has the token {max(ids)}, which the evaluator's embedding lacks")
            print(json.dumps({"ids": ids, "ends": ends}), file=file)
            longest = max(longest, len(ids) - 1)
    return {"rows": len(request["windows"]), "needed": longest, "longest": longest, "new_tokens": 0}
