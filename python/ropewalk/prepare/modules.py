"""The step that turns each of a sweep's classes into a program for the engine, and checks it."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ropewalk.prepare.archive import Archive
from ropewalk.prepare.graphs import Graph, capture_graph
from ropewalk.prepare.probes import TOKEN_METHODS, Probe, state_of
from ropewalk.prepare.tokenizing import Request
from ropewalk.prepare.user_class import RefusalError, Shape, UserClass, fingerprint_of


@dataclasses.dataclass
class Captured:
    graphs: dict[str, Graph]
    mixing_methods: set[str]
    # The cases that check these graphs, until a program has taken them.
    cases: list[dict[str, Any]]
    # A fingerprint has the addresses of the instance's objects, which must not be used again.
    instance: nn.Module


def capture_layer(module: nn.Module, methods: list[str], shape: Shape, request: Request, cases: Archive) -> Captured:
    probe = Probe(module, methods, shape, request["longest"], request["is_strict"])
    probe.check_is_a_function()
    graphs = {method: capture_graph(probe.calls[method], probe.traced_arguments(method)) for method in methods}
    probe.check_far_bias()
    probe.check_is_causal()
    mixing = {method for method in methods if method in TOKEN_METHODS and probe.mixes_tokens(method)}
    return Captured(graphs, mixing, [case for item in graphs.items() for case in probe.cases(*item, cases)], module)


class Program:
    """Nothing in it depends on the name of a file or a class, on a comment, or on the sweep's lengths."""

    def __init__(self) -> None:
        self.archive = Archive()
        self.graphs: list[dict[str, Any]] = []
        self.layers: list[list[dict[str, Any]]] = []
        # Layers that hold one and the same tensor share it.
        self.state: dict[int, dict[str, Any]] = {}
        self.parameters = 0

    def add_graph(self, graph: Graph) -> int:
        own = {
            "nodes": graph.nodes,
            "outputs": graph.outputs,
            "constants": list(map(self.archive.add, graph.constants)),
        }
        # JSON's 1 and 1.0 are equal in Python, and not as operands.
        if repr(own) not in map(repr, self.graphs):
            self.graphs.append(own)
        return list(map(repr, self.graphs)).index(repr(own))

    def add_state(self, method: str, name: str, tensor: torch.Tensor, initial: torch.Tensor) -> int:
        if tensor.requires_grad and tensor.dtype != torch.float32:
            raise RefusalError(method, f"its parameter {name} is {tensor.dtype}, and only float32 is trained")
        if id(tensor) not in self.state:
            own = f"{len(self.layers)}.{name}"
            self.state[id(tensor)] = {
                "name": own,
                "tensor": self.archive.add(initial),
                "is_learned": tensor.requires_grad,
            }
            self.parameters += tensor.numel() * tensor.requires_grad
        return list(self.state).index(id(tensor))

    def write(self, path: Path) -> None:
        self.archive.write(path, {"graphs": self.graphs, "state": list(self.state.values()), "layers": self.layers})


def capture_module(user: UserClass, request: Request, known: dict[object, Captured], path: Path) -> Request:
    user.load(request["seed"])
    shapes = [Shape(**request["shape"], layer=layer) for layer in range(request["shape"]["layers"])]
    modules = [user.make(shape, request["parameters"]) for shape in shapes]
    initial = {id(tensor): tensor.detach().clone() for module in modules for tensor in state_of(module).values()}
    program, archive, cases, mixing, floats = Program(), Archive(), [], set(), 0
    for shape, module in zip(shapes, modules, strict=True):
        methods = [method for method in user.methods() if method != "embed" or shape.layer == 0]
        # Most layers and seeds differ only in their initial values, and need only one capture.
        key = (repr(request if user.draws_at_load else request | {"seed": 0}), tuple(methods), fingerprint_of(module))
        if key not in known:
            known[key] = capture_layer(module, methods, shape, request, archive)
        captured, state = known[key], state_of(module)
        uses = {
            method: {
                "method": method,
                "graph": program.add_graph(graph),
                "state": [
                    program.add_state(method, name, state[name], initial[id(state[name])]) for name in graph.state
                ],
            }
            for method, graph in captured.graphs.items()
        }
        program.layers.append(list(uses.values()))
        cases += [case | {"graph": uses[case["method"]]["graph"]} for case in captured.cases]
        captured.cases = []
        mixing |= captured.mixing_methods
        floats = max(floats, sum(graph.floats_per_pair for graph in captured.graphs.values()))
    program.write(path)
    archive.write(path.with_suffix(".cases"), {"cases": cases})
    return {
        "program": path.name,
        "cases": path.with_suffix(".cases").name,
        "methods": user.methods(),
        "mixing_methods": sorted(mixing),
        "parameters": program.parameters,
        "floats_per_pair": floats,
        "places": {method: user.place_of(method) for method in user.methods()},
        "sources": user.sources,
    }


def capture(request: Request, folder: Path) -> Request:
    """Stops at the first class that is refused, whose answer then has an `error`."""
    warnings.simplefilter("ignore")
    answers: list[Request] = []
    known: dict[object, Captured] = {}
    for own in request["modules"]:
        user = UserClass(Path(own["file"]), own["class"])
        try:
            answers.append(capture_module(user, own, known, folder / str(len(answers))))
        except (Exception, SystemExit) as error:
            return {"modules": [*answers, {"error": user.describe(error)}]}
    return {"modules": answers}
