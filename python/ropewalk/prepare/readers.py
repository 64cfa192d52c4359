"""Reads a corpus's file as text, as rows of text or as token ids. The planner has chosen its format."""

import gzip
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

MAX_LINE_CHARACTERS = 1 << 28
MAX_CSV_ROW_BYTES = 1 << 25
TABLE_FORMATS = ("csv", "tsv", "parquet", "arrow")
LLM_C_MAGIC = {20240520: 2, 20240801: 4}
# What a file is that begins so.
SIGNATURES = {
    rb"\xff\xfe|\xfe\xff": "UTF-16 text: save it as UTF-8",
    rb"version https://git-lfs": "a Git LFS pointer: run `git lfs pull`",
    rb"PK\x03\x04|\x1f\x8b\x08|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar(\0|  \0)": (
        "an archive: extract the text first"
    ),
    rb"\x80[\x04\x05]\x95": "a pickle, and those are never loaded",
    rb"%PDF-": "a PDF: extract the text first",
}
RAW_HINT = "`data.format: raw` takes a file's bytes as they are"


def open_bytes(path: Path) -> IO[bytes]:
    file: Any
    if path.suffix.lower() == ".zst":
        import pyarrow

        file = io.BufferedReader(pyarrow.CompressedInputStream(path, "zstd"))
    else:
        file = (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb")
    return file  # type: ignore[no-any-return]


def open_text(path: Path) -> IO[str]:
    """Drops a BOM, and turns CRLF and CR into LF."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig")


def check_signature(path: Path) -> None:
    with open_bytes(path) as file:
        beginning = file.read(512)
    for signature, what in SIGNATURES.items():
        if re.match(signature, beginning):
            raise ValueError(f"it is {what}. {RAW_HINT}")


def checked_text(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"it has NUL bytes, so it is binary, or UTF-16 and not UTF-8. {RAW_HINT}")
    return text


def column_named(field: str, names: Iterable[str]) -> str | None:
    names = list(names)
    return field if field in names else next((name for name in names if name.strip().lower() == field.lower()), None)


def json_records(path: Path, keeps_numerals: bool = False) -> Iterator[tuple[str, object]]:
    """From JSON Lines or from one array, each row with its place. Numerals that are kept stay text."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str) if keeps_numerals else json.JSONDecoder()

    def parsed(text: str, place: str) -> Any:
        if len(text) >= MAX_LINE_CHARACTERS:
            raise ValueError(f"{place} has 2^28 characters or more")
        try:
            return decoder.decode(text) if text.strip() else None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place} is not JSON: {error}") from error

    with open_text(path) as file:
        is_array = file.read(4096).lstrip().startswith("[")
    with open_text(path) as file:
        if is_array:
            for number, row in enumerate(parsed(file.read(MAX_LINE_CHARACTERS), "the array"), 1):
                yield f"row {number}", row
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
            yield f"line {number}", parsed(line, f"line {number}")


def table_records(path: Path, form: str, field: str | None = None) -> Iterator[tuple[str, object]]:
    """Each row with its place. With a `field`, only that column is read."""
    import pyarrow
    from pyarrow import csv, ipc, parquet

    def columns_of(schema: Any) -> list[str]:
        if field is None:
            return list(schema.names)
        if (name := column_named(field, schema.names)) is None:
            raise ValueError(
                f"it has no column '{field}', only {', '.join(schema.names)[:200]}: set data.field, or data.format"
            )
        return [name]

    # Arrow reads ahead on threads of its own, and one that still holds a Python file at exit aborts the process.
    def open_natively() -> Any:
        return pyarrow.input_stream(path, {".gz": "gzip", ".zst": "zstd"}.get(path.suffix.lower()))

    def open_csv(types: dict[str, Any]) -> Any:
        parsing = csv.ParseOptions(delimiter="\t" if form == "tsv" else ",", newlines_in_values=True)
        converting = csv.ConvertOptions(column_types=types, include_columns=list(types))
        return csv.open_csv(open_natively(), csv.ReadOptions(block_size=MAX_CSV_ROW_BYTES), parsing, converting)

    if form == "parquet":
        table = parquet.ParquetFile(path)
        names = columns_of(table.schema_arrow)
        batches = table.iter_batches(1024, columns=names)
    elif form == "arrow":
        with open_bytes(path) as file:
            is_stream = file.read(6) != b"ARROW1"
        reader = ipc.open_stream(open_natively()) if is_stream else ipc.open_file(path)
        names = columns_of(reader.schema)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
    else:
        names = columns_of(open_csv({}).schema)
        batches = open_csv(dict.fromkeys(names, pyarrow.string()))
    for number, row in enumerate(itertools.chain.from_iterable(b.select(names).to_pylist() for b in batches), 1):
        # In these two a line end within a value is the file's own, and so whatever the editor made it.
        if form in ("csv", "tsv"):
            row = {name: re.sub("\r\n?", "\n", value) for name, value in row.items()}
        yield f"row {number}", row


def records_of(path: Path, form: str) -> Iterator[tuple[str, object]]:
    """Whole rows, but for null ones. A file that is no table is taken for JSON, whatever its name."""
    records = table_records(path, form) if form in TABLE_FORMATS else json_records(path, keeps_numerals=True)
    return ((place, record) for place, record in records if record is not None)


def rows_of(path: Path, form: str, field: str) -> Iterator[str]:
    """Passes over rows that are null or empty."""
    for place, value in json_records(path) if form == "json" else table_records(path, form, field):
        if isinstance(value, dict):
            value = value.get(column_named(field, value), {})
        if value is None or value == "":
            continue
        if not isinstance(value, str):
            raise ValueError(f"{place} has no text in the field '{field}' (data.field names another)")
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise ValueError(f"{place} has half of a surrogate pair, which is no character")
        yield value


def shard_of(path: Path, form: str, token_bytes: int) -> Any:
    import numpy as np

    if form == "npy":
        tokens = np.load(path, mmap_mode="r", allow_pickle=False)
        if tokens.dtype.kind not in "iu":
            raise ValueError(f"it holds {tokens.dtype}, not token ids")
        return tokens.reshape(-1)
    # llm.c's shards begin with 256 words of header.
    magic = np.fromfile(path, "<i4", 1).tolist()
    if magic and magic[0] in LLM_C_MAGIC:
        return np.memmap(path, f"<u{LLM_C_MAGIC[magic[0]]}", "r", offset=1024)
    tokens = np.memmap(path, f"<u{token_bytes}", "r")
    # Read too narrowly, every second id is the high half of the one before: 0, or up to 3 for a vocabulary of 2^18.
    low, high = tokens[: 1 << 16 : 2], tokens[1 : 1 << 16 : 2]
    if len(high) >= 8 and (high.max() == 0 < low.max() or high.max() <= 3 < low.max()):
        raise ValueError(
            f"every second id is near 0, so its ids are wider than {token_bytes} bytes: set data.token_bytes"
        )
    return tokens
