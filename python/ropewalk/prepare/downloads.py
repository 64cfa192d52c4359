"""The steps that use the network. `previous`, in a request, is a cache entry that has failed its check."""

import base64
import hashlib
import json
import os
import shutil
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

TOKENIZER_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.*",
    "additional_chat_templates/*",
]
MODEL_FILES = ["config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json"]


def first_revision(request: dict[str, Any]) -> str | None:
    """A hub id stays at the commit that was first fetched, which is the name of its snapshot's folder."""
    try:
        return Path(json.loads(Path(request["previous"], "answer.json").read_text())["path"]).name
    except (KeyError, OSError, ValueError):
        return None


def is_cut_short(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            if path.suffix == ".json":
                json.load(file)
            if path.suffix != ".safetensors":
                return False
            size = path.stat().st_size
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), size)))
            ends = (tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__")
            return bool(file.tell() + max(ends, default=0) > size)
    except (OSError, ValueError):
        return True


def fetch(request: dict[str, Any], _folder: Path) -> dict[str, Any]:
    """Answers with the snapshot's folder, and the size that each of its files must keep."""
    from huggingface_hub import hf_hub_download, snapshot_download

    repository, _, revision = request["id"].partition("@")
    wanted = [request["only"]] if "only" in request else TOKENIZER_FILES + (MODEL_FILES if request["weights"] else [])
    folder = Path(
        snapshot_download(repository, revision=first_revision(request) or revision or None, allow_patterns=wanted)
    )
    files = {path for pattern in wanted for path in folder.glob(pattern)}
    # Hugging Face's cache trusts any file that it finds.
    for path in filter(is_cut_short, files):
        hf_hub_download(repository, str(path.relative_to(folder)), revision=folder.name, force_download=True)
    # With no network, it also hands out half a snapshot. No file has the size -1, so we will then ask again.
    files.add(folder / request.get("only", "tokenizer.json"))
    if request["weights"]:
        index = folder / "model.safetensors.index.json"
        shards = json.loads(index.read_text())["weight_map"].values() if index.exists() else ["model.safetensors"]
        files |= {folder / name for name in ("config.json", *shards)}
    return {"path": str(folder), "sizes": {str(path): path.stat().st_size if path.exists() else -1 for path in files}}


def checksum_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    url, _, expected = request["url"].partition("#sha256=")
    parts = urllib.parse.urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    name = f"file/{Path(parts.path).name or 'text'}"
    (folder / "file").mkdir()
    # A signed URL may have expired since.
    kept = Path(request.get("previous", folder), name)
    if kept.is_file() and checksum_of(kept) == expected.lower():
        os.link(kept, folder / name)
        return {"name": name}

    asking = urllib.request.Request(parts._replace(netloc=host).geturl())
    if credentials:
        encoded = base64.b64encode(urllib.parse.unquote_to_bytes(credentials)).decode()
        asking.add_unredirected_header("Authorization", f"Basic {encoded}")
    with urllib.request.urlopen(asking, timeout=120) as answer, open(folder / name, "wb") as file:
        shutil.copyfileobj(answer, file)
    checksum = checksum_of(folder / name)
    if not expected:
        raise ValueError(f"{url} needs its checksum. If you trust what it holds now, add #sha256={checksum}")
    if checksum != expected.lower():
        raise ValueError(f"{url} has the checksum {checksum}, not {expected}")
    return {"name": name}
