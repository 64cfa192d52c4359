"""Writes the files that worker/module/archive.h reads."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def content_of(tensor: Tensor) -> tuple[str, tuple[int, ...], bytes]:
    dense = tensor.detach().cpu().resolve_conj().flatten().clone(memory_format=torch.contiguous_format)
    return type_name(tensor.dtype), tuple(tensor.shape), dense.view(torch.uint8).numpy().tobytes()


class Archive:
    """One line of JSON, and then the bytes of the tensors that it refers to by number."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, tuple[int, ...], bytes], int] = {}

    def add(self, tensor: Tensor) -> int:
        return self.numbers.setdefault(content_of(tensor), len(self.numbers))

    def write(self, path: Path, header: dict[str, Any]) -> None:
        listed = [{"type": name, "sizes": sizes} for name, sizes, _ in self.numbers]
        with open(path, "wb") as file:
            file.write(json.dumps(header | {"tensors": listed}, allow_nan=False).encode() + b"\n")
            file.writelines(raw for _, _, raw in self.numbers)
