"""Loads a user's class, calls its methods, and says where in the user's files something went wrong."""

import inspect
import pickle
import random
import runpy
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from ropewalk.prepare.archive import content_of

# In the order in which a layer applies them.
METHODS = ("embed", "queries_and_keys", "bias", "logits", "weights")


@dataclass(frozen=True)
class Shape:
    dim: int
    heads: int
    kv_heads: int
    head_dim: int
    layers: int
    trained_length: int
    layer: int = 0


class RefusalError(Exception):
    """Something that one of the class's methods may not do."""

    def __init__(self, method: str, reason: str) -> None:
        super().__init__(reason)
        self.method = method


def seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    numpy.random.seed(seed)


def random_state() -> bytes:
    return pickle.dumps((torch.get_rng_state().numpy(), random.getstate(), numpy.random.get_state()))


def is_users(path: str) -> bool:
    """Whether a file of Python is neither ours nor a library's."""
    places = (Path(__file__).parents[1], Path(torch.__file__).parents[1], Path(inspect.__file__).parent)
    is_installed = "site-packages" in Path(path).parts or any(map(Path(path).is_relative_to, places))
    return path.endswith(".py") and Path(path).is_absolute() and Path(path).is_file() and not is_installed


class UserClass:
    def __init__(self, file: Path, name: str) -> None:
        self.file, self.name = file, name
        self.type: Any = None
        self.draws_at_load = False
        self.sources: dict[str, str] = {}

    def load(self, seed: int) -> None:
        """Runs the file, which may import its neighbours."""
        ours, path = dict(sys.modules), list(sys.path)
        sys.path.insert(0, str(self.file.parent))
        seed_everything(seed)
        untouched = random_state()
        try:
            names = runpy.run_path(str(self.file), run_name=self.file.stem)
        finally:
            # Another file may have other neighbours of the same names.
            files = {name: str(getattr(sys.modules[name], "__file__", "")) for name in sys.modules.keys() - ours.keys()}
            imported = {name: file for name, file in files.items() if is_users(file)}
            for name in imported:
                del sys.modules[name]
            sys.path[:] = path
        self.draws_at_load = random_state() != untouched
        self.sources = {
            file: Path(file).read_text("utf-8-sig", "replace") for file in (str(self.file), *imported.values())
        }
        classes = [name for name, value in names.items() if isinstance(value, type) and issubclass(value, nn.Module)]
        if self.name not in classes:
            raise ValueError(f"it has no torch.nn.Module named {self.name}, only: {', '.join(classes) or 'none'}")
        self.type = names[self.name]
        if not self.methods():
            raise ValueError(f"{self.name} defines none of {', '.join(METHODS)}")

    def methods(self) -> list[str]:
        return [name for name in METHODS if inspect.isfunction(getattr(self.type, name, None))]

    def make(self, shape: Shape, parameters: dict[str, float]) -> nn.Module:
        """A sweep has only one kind of number, so a whole one is an int unless the class says that it is a float."""
        declared = inspect.signature(self.type).parameters

        def typed(name: str, value: float) -> float:
            own = declared.get(name)
            wants_float = own is not None and (own.annotation in (float, "float") or isinstance(own.default, float))
            return float(value) if wants_float or value != int(value) else int(value)

        module: nn.Module = self.type(shape, **{name: typed(name, value) for name, value in parameters.items()})
        for name in self.methods():
            if hidden := [kind for kind in (module._parameters, module._buffers, module._modules) if name in kind]:
                raise RefusalError(name, f"the method hides the {type(hidden[0][name]).__name__} of the same name")
        return module

    def place_of(self, method: str) -> str:
        code = inspect.unwrap(getattr(self.type, method)).__code__
        return f"{self.short(code.co_filename)}:{code.co_firstlineno}: {self.name}.{method}"

    def short(self, file: str) -> str:
        return str(Path(file).relative_to(self.file.parent) if Path(file).is_relative_to(self.file.parent) else file)

    def describe(self, error: BaseException) -> str:
        """The error with the last line of the user's that it came through, or else the line of its method."""
        cause = error.__cause__ if isinstance(error, RefusalError) and error.__cause__ else error
        frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if is_users(frame.filename)]
        place = f"{self.short(frames[-1].filename)}:{frames[-1].lineno}" if frames else self.file.name
        if isinstance(error, SyntaxError):
            return f"{self.short(error.filename or '')}:{error.lineno}: {error.msg}"
        if isinstance(error, RefusalError):
            return f"{f'{place}: {self.name}.{error.method}' if frames else self.place_of(error.method)}: {error}"
        return f"{place}: {summary_of(error) if frames else error}"


def summary_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"


class Call(nn.Module):
    """One method as a `forward` that takes and returns a list. The method gets copies of what it changes in place."""

    def __init__(self, module: nn.Module, method: str) -> None:
        super().__init__()
        self.module, self.method = module, method
        self.copied: set[int] = set()

    def forward(self, arguments: list[Tensor]) -> list[Tensor]:
        own = [argument.clone() if index in self.copied else argument for index, argument in enumerate(arguments)]
        result = getattr(self.module, self.method)(*own)
        return list(result) if isinstance(result, tuple | list) else [result]


def fingerprint_of(module: nn.Module) -> object:
    """All that a graph or a probe of it can depend on, which is all but the values of the learned parameters."""

    def of(value: object) -> object:
        if isinstance(value, Tensor | numpy.ndarray):
            return content_of(torch.as_tensor(value))
        if isinstance(value, dict):
            return tuple((name, of(item)) for name, item in value.items())
        if isinstance(value, list | tuple | set):
            return tuple(map(of, value))
        return repr(value) if value is None or isinstance(value, int | float | str | Shape) else id(value)

    state = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    apart = ("_parameters", "_buffers", "_modules")
    return (
        tuple((name, tensor.shape, tensor.dtype, tensor.requires_grad or of(tensor)) for name, tensor in state),
        tuple(
            (name, type(part).__qualname__, of({key: value for key, value in vars(part).items() if key not in apart}))
            for name, part in module.named_modules()
        ),
    )
