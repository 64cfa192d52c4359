"""The step that turns a corpus into one file of token ids."""

import array
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ropewalk.prepare.readers import (
    RAW_HINT,
    TABLE_FORMATS,
    check_signature,
    checked_text,
    open_text,
    rows_of,
    shard_of,
)
from ropewalk.prepare.rows import has_examples
from ropewalk.prepare.streaming import BATCH_CHARACTERS, encode_stream
from ropewalk.prepare.tokenizing import Request, load_tokenizer

SHARD_PIECE_TOKENS = 1 << 24


def documents_of(path: Path, form: str, request: Request, tokenizer: Any) -> Iterator[Iterator[Any]]:
    """Each document as pieces of token ids."""
    import numpy as np

    def from_text(read: Callable[[int], str]) -> Iterator[Any]:
        if tokenizer:
            # This converts a list in a third of the time that NumPy takes.
            return (array.array("I", ids) for ids in encode_stream(tokenizer, read))
        return (np.frombuffer(text.encode(), np.uint8) for text in iter(lambda: read(BATCH_CHARACTERS), ""))

    if form == "raw":
        with open(path, encoding="utf-8", newline="") as file:
            yield from_text(file.read)
        return
    check_signature(path)
    if form == "text":
        with open_text(path) as text:
            yield from_text(lambda size: checked_text(text.read(size)))
    elif form in ("bin", "npy"):
        shard = shard_of(path, form, request["shard_token_bytes"])
        yield (shard[at : at + SHARD_PIECE_TOKENS] for at in range(0, len(shard), SHARD_PIECE_TOKENS))
    else:
        texts = (row + "\n\n" for row in rows_of(path, form, request["field"]))
        # Short rows go in batches, which the tokenizer spreads over the cores.
        for is_short, run in itertools.groupby(texts, lambda text: tokenizer is not None and len(text) < 1 << 16):
            while batch := list(itertools.islice(run, 256 if is_short else 1)):
                if is_short:
                    yield from (iter([row.ids]) for row in tokenizer.encode_batch_fast(batch, add_special_tokens=False))
                else:
                    yield from_text(io.StringIO(batch[0], newline="").read)


def tokenize(request: Request, folder: Path) -> Request:
    """Writes `tokens`, and in `documents` and `files` the token at which each of those ends.

    Rows of prompts and answers are no text, and are only reported.
    """
    import numpy as np

    tokenizer = load_tokenizer(request) if request["tokenizer"] else None
    written = 0
    with (
        open(folder / "tokens", "wb") as tokens,
        open(folder / "documents", "wb") as document_ends,
        open(folder / "files", "wb") as file_ends,
    ):
        for file, form in zip(request["files"], request["formats"], strict=True):
            try:
                if written == 0 and form in ("json", *TABLE_FORMATS):
                    check_signature(Path(file["path"]))
                    if has_examples(Path(file["path"]), form, request["field"]):
                        return {"has_examples": True}
                for document in documents_of(Path(file["path"]), form, request, tokenizer):
                    for ids in filter(len, map(np.asarray, document)):
                        if ids.min() < 0 or ids.max() >= request["vocabulary"]:
                            raise ValueError(
                                f"it has ids up to {ids.max()}, and the tokenizer has {request['vocabulary']}: "
                                "check data.tokenizer and data.token_bytes"
                            )
                        tokens.write(ids.astype(f"<u{request['token_bytes']}").tobytes())
                        written += len(ids)
                    document_ends.write(written.to_bytes(8, "little"))
            except UnicodeDecodeError as error:
                near = error.object[max(error.start - 20, 0) : error.end + 20]
                hint = "" if tokenizer else f" {RAW_HINT}"
                raise ValueError(f"{file['path']}: it is not UTF-8 text, near {near!r}.{hint}") from error
            except ImportError:
                raise
            except Exception as error:
                raise ValueError(f"{file['path']}: {error}") from error
            file_ends.write(written.to_bytes(8, "little"))
    return {}
