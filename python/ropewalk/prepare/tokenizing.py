"""The steps that need only a tokenizer."""

import re
from pathlib import Path
from typing import Any

Request = dict[str, Any]

# Byte-level tokenizers write each printable byte as itself, and the others as the characters from 256 on.
PRINTABLE = [byte for byte in range(256) if 32 < byte < 127 or (byte > 160 and byte != 173)]
BYTE_OF = {chr(byte): byte for byte in PRINTABLE} | {
    chr(256 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(PRINTABLE)))
}


def load_tokenizer(request: Request) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(request["tokenizer"])
    # Some files are saved with these on, which would silently cut the text short.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def piece_of(token: str | None, decoded: str) -> bytes:
    """The bytes of a token. If they are only part of a character, decoding loses them and its name has them."""
    if token is None:
        return b""
    if "\ufffd" in decoded and re.fullmatch("<0x[0-9A-F]{2}>", token):
        return bytes.fromhex(token[3:5])
    if "\ufffd" in decoded and set(token) <= BYTE_OF.keys():
        return bytes(BYTE_OF[letter] for letter in token)
    return decoded.encode()


def describe(request: Request, folder: Path) -> Request:
    """Also writes `pieces`, which schema/vocabulary.h reads."""
    tokenizer = load_tokenizer(request)
    encoded = tokenizer.encode("a")
    has_bos = len(encoded) > 1 and encoded.sequence_ids[0] is None
    size = max(tokenizer.get_vocab().values()) + 1
    # Each token is decoded after another, since a decoder treats the start of a text apart.
    lead = tokenizer.encode("a", add_special_tokens=False).ids
    skipped = len(tokenizer.decode(lead, skip_special_tokens=False))
    texts = tokenizer.decode_batch([[*lead, id] for id in range(size)], skip_special_tokens=False)
    pieces = (piece_of(tokenizer.id_to_token(id), text[skipped:]) for id, text in enumerate(texts))
    (folder / "pieces").write_bytes(b"".join(len(piece).to_bytes(4, "little") + piece for piece in pieces))
    return {"vocabulary": size, "bos": encoded.ids[0] if has_bos else -1}


def encode(request: Request, _: Path) -> Request:
    tokenizer = load_tokenizer(request)
    return {"ids": [tokenizer.encode(text, add_special_tokens=False).ids for text in request["texts"]]}


def ids_within(tokenizer: Any, text: str) -> list[int]:
    """The text as it is in the middle of another: some tokenizers put a space before the beginning."""
    for lead in ("0", "=", "\n", ""):
        before, whole = (tokenizer.encode(one, add_special_tokens=False).ids for one in (lead, lead + text))
        if whole[: len(before)] == before:
            break
    return list(whole[len(before) :])


def encode_within(request: Request, _: Path) -> Request:
    tokenizer = load_tokenizer(request)
    return {"ids": [ids_within(tokenizer, text) for text in request["texts"]]}


def decode(request: Request, _: Path) -> Request:
    """What each continuation adds to its prompt."""
    tokenizer = load_tokenizer(request)

    def added(prompt: list[int], continuation: list[int]) -> str:
        before, whole = (tokenizer.decode(ids, skip_special_tokens=False) for ids in (prompt, prompt + continuation))
        return str(whole[len(before) :])

    return {"texts": list(map(added, request["prompts"], request["continuations"]))}
