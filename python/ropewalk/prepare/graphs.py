"""Captures a method with torch.export, as the nodes that worker/module/graph.cpp runs."""

import math
import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx
from torch.export.graph_signature import InputKind

from ropewalk.prepare.archive import type_name
from ropewalk.prepare.user_class import Call, RefusalError, summary_of

# These are the dimensions of each argument that differ from call to call.
VARYING: dict[str, list[tuple[int, ...]]] = {
    "embed": [(0, 1), (0,)],
    "queries_and_keys": [(0, 2), (0, 2), (0, 1), (0,)],
    "bias": [(0,)],
    "logits": [(0, 2, 3), (0, 2), (0,), (0,)],
    "weights": [(0, 2, 3), (0,), (0,)],
}
# These explain torch.export's errors that have such words.
HINTS = {
    "data-dependent": " Python can't branch on a tensor's values here: use torch.where.",
    "fake tensor": " Don't use `.data`, and don't change a parameter in place.",
}
ENUMS: dict[object, int] = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
}


@dataclass(eq=False)
class Value:
    """An input, a constant, or the result of a node."""

    node: dict[str, Any] = field(default_factory=dict)
    operands: list[Any] = field(default_factory=list)
    # It shares its memory with a parameter, a buffer or a constant.
    is_state: bool = False
    has_effect: bool = False


@dataclass
class Graph:
    nodes: list[dict[str, Any]]
    outputs: list[int]
    # Its inputs are the method's arguments, and then the parameters and buffers of these names.
    state: list[str]
    constants: list[Tensor]
    floats_per_pair: int
    # The tracer has assumed that some size is at most this.
    size_bound: float


def values_in(operand: Any) -> list[Value]:
    if isinstance(operand, list):
        return [value for item in operand for value in values_in(item)]
    return [operand] if isinstance(operand, Value) else []


def as_json(operand: Any, slots: dict[Value, int]) -> Any:
    if isinstance(operand, Value):
        return {"slot": slots[operand]}
    if isinstance(operand, list):
        return [as_json(item, slots) for item in operand]
    if isinstance(operand, torch.dtype):
        return {"type": type_name(operand)}
    if isinstance(operand, torch.device):
        return {"device": True}
    if isinstance(operand, complex):
        return {"complex": [operand.real, operand.imag]}
    if isinstance(operand, float) and not math.isfinite(operand):
        return {"float": str(operand)}
    return ENUMS[operand] if isinstance(operand, torch.layout | torch.memory_format) else operand


class Translator:
    """Flattens an exported graph, with the blocks that `no_grad` and `autocast` make."""

    def __init__(self, method: str) -> None:
        self.method = method
        self.results: list[Value] = []

    def translate(self, module: Any, inputs: list[Any], has_gradient: bool = True) -> list[Any]:
        known: dict[fx.Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))

        def lookup(argument: Any) -> Any:
            if isinstance(argument, list | tuple):
                return [lookup(item) for item in argument]
            return known[argument] if isinstance(argument, fx.Node) else argument

        for node in module.graph.nodes:
            if node.op == "get_attr":
                known[node] = getattr(module, node.target)
            elif node.op == "call_function":
                keywords = {name: lookup(argument) for name, argument in node.kwargs.items()}
                known[node] = self.call(node.target, lookup(node.args), keywords, has_gradient)
        return list(lookup(module.graph.output_node().args[0]))

    def call(self, target: Any, operands: list[Any], keywords: dict[str, Any], has_gradient: bool) -> Any:
        name = target.__name__.partition(".")[0]
        if name == "wrap_with_set_grad_enabled":
            return self.translate(operands[1], operands[2:], operands[0])
        if name == "wrap_with_autocast" and not operands[2]:
            return self.translate(operands[4], operands[5:], has_gradient)
        if target is operator.getitem and isinstance(operands[0], list):
            return operands[0][operands[1]]
        if name.startswith(("_assert", "sym_constrain")):
            return None
        if isinstance(target, torch._ops.HigherOrderOperator):
            raise RefusalError(
                self.method, f"the engine has no `{name.removeprefix('wrap_with_')}`: use plain tensor operations"
            )
        is_operator = isinstance(target, torch._ops.OpOverload) and name not in ("sym_size", "sym_numel")
        is_part = target is operator.getitem and operands[0].is_state
        value = self.operator(target, operands, keywords) if is_operator else Value({"name": name}, operands, is_part)
        if not has_gradient:
            value.node["without_gradient"] = True
        self.results.append(value)
        return value

    def operator(self, target: Any, given: list[Any], keywords: dict[str, Any]) -> Value:
        schema = target._schema
        rest = schema.arguments[len(given) :]
        operands = given + [keywords.get(argument.name, argument.default_value) for argument in rest]
        named = {argument.name: index for index, argument in enumerate(schema.arguments)}
        if "device" in named:
            operands[named["device"]] = torch.device("cpu")
        is_idle_dropout = "dropout" in schema.name and not (
            operands[named.get("p", 0)] and operands[named.get("train", 0)]
        )
        if torch.Tag.nondeterministic_seeded in target.tags and not is_idle_dropout:
            raise RefusalError(
                self.method, f"{target} draws random numbers, and a job must give the same result each time"
            )
        is_state = any(value.is_state for value in values_in(operands[:1]))
        if schema.is_mutable and is_state:
            raise RefusalError(
                self.method, f"{target} changes a parameter or a buffer in place: compute a new tensor from it"
            )
        is_view = any(result.alias_info is not None for result in schema.returns)
        return Value(
            {"name": schema.name, "overload": schema.overload_name}, operands, is_state and is_view, schema.is_mutable
        )

    def needed_for(self, outputs: list[Value]) -> set[Value]:
        needed = set(outputs)
        for value in reversed(self.results):
            if value.has_effect or value in needed:
                needed |= {value, *values_in(value.operands)}
        return needed


def floats_per_pair(exported: Any, logits: Tensor) -> int:
    """Counts what is computed for each query and key, in tensors that have a dimension for both."""
    batch, _, queries, keys = logits.shape
    count = 0
    for node in exported.graph.nodes:
        value = node.meta.get("val")
        if node.op == "call_function" and isinstance(value, Tensor) and not value._is_view():
            sizes = [size.node.hint or 1 if isinstance(size, torch.SymInt) else size for size in value.shape]
            count += math.prod(sizes) * value.element_size() // 4 if {queries, keys} <= set(sizes) else 0
    return math.ceil(count / (batch * queries * keys))


def export(call: Call, arguments: list[Tensor]) -> Any:
    varying = VARYING[call.method]
    try:
        dims = [dict.fromkeys(own, torch.export.Dim.AUTO) for own in varying]
        exported = torch.export.export(call, (arguments,), dynamic_shapes=(dims,), strict=False)
    except Exception as error:
        hint = "".join(text for sign, text in HINTS.items() if sign in str(error))
        raise RefusalError(call.method, f"torch.export can't capture it.{hint} {summary_of(error)}") from error
    for node, own in zip(exported.graph.find_nodes(op="placeholder")[-len(arguments) :], varying, strict=True):
        sizes = [node.meta["val"].shape[dim] for dim in own]
        if not all(isinstance(size, torch.SymInt) and size.node.expr.free_symbols for size in sizes):
            raise RefusalError(
                call.method,
                "its graph would serve only one size. Don't loop over the batch or the tokens, as nn.GRU does too, "
                "and write x.shape[0] in place of len(x) or int(x.shape[0])",
            )
    return exported


def capture_graph(call: Call, arguments: list[Tensor]) -> Graph:
    exported = export(call, arguments)
    specs = exported.graph_signature.input_specs
    inputs = [Value(is_state=spec.kind != InputKind.USER_INPUT) for spec in specs]
    translator = Translator(call.method)
    outputs = translator.translate(exported.graph_module, inputs)
    needed = translator.needed_for(outputs)

    def used(*kinds: InputKind) -> dict[Value, str]:
        return {
            value: spec.target
            for value, spec in zip(inputs, specs, strict=True)
            if spec.kind in kinds and value in needed
        }

    state, constants = used(InputKind.PARAMETER, InputKind.BUFFER), used(InputKind.CONSTANT_TENSOR)
    if any(exported.constants[name].requires_grad for name in constants.values()):
        raise RefusalError(
            call.method,
            "it uses a tensor that has a gradient but is no parameter of the module, and so would never be "
            "trained. Use nn.Parameter or nn.ParameterList, and compute from them inside the method",
        )
    results = [value for value in translator.results if value in needed]
    slots = {value: slot for slot, value in enumerate([*inputs[-len(arguments) :], *state, *constants, *results])}
    return Graph(
        [value.node | {"operands": as_json(value.operands, slots)} for value in results],
        [slots[value] for value in outputs],
        [name.removeprefix("module.") for name in state.values()],
        [exported.constants[name] for name in constants.values()],
        floats_per_pair(exported, arguments[0]) if call.method in ("logits", "weights") else 0,
        min(
            (float(sizes.upper) for size, sizes in exported.range_constraints.items() if str(size).startswith("s")),
            default=math.inf,
        ),
    )
