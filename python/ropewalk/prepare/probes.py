"""Runs a user's class on random inputs, to find what would make its results wrong."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ropewalk.prepare.archive import Archive
from ropewalk.prepare.graphs import Graph
from ropewalk.prepare.user_class import Call, RefusalError, Shape, fingerprint_of, summary_of

SHORT, LONG = 24, 4097
# Embeddings begin as small as the first of these, and may grow past the last.
SIZES = (0.02, 1, 4)
TOKEN_METHODS = ("embed", "queries_and_keys")


def is_same(ones: list[Tensor], others: list[Tensor]) -> bool:
    return all(
        torch.allclose(one, other, 1e-4, 2e-5 * float(other.nan_to_num(0, 0, 0).abs().max()))
        for one, other in zip(ones, others, strict=True)
    )


def is_later(queries: Tensor, keys: Tensor) -> Tensor:
    return keys > queries[:, None]


class Probe:
    """One layer's instance of the class. No sequence of the sweep is longer than `longest`."""

    def __init__(self, module: nn.Module, methods: list[str], shape: Shape, longest: int, is_strict: bool) -> None:
        self.module, self.shape, self.longest, self.is_strict = module, shape, max(longest, 8), is_strict
        self.calls = {method: Call(module, method) for method in methods}
        self.generator = torch.Generator().manual_seed(0)

    def draw(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, generator=self.generator)

    def arguments(self, method: str, batch: int, length: int, queries: int = 0) -> list[Tensor]:
        """A block's queries are those of the last keys."""
        shape, keys = self.shape, torch.arange(length)
        if method == "bias":
            return [keys]
        if method in TOKEN_METHODS:
            heads = (shape.heads, shape.kv_heads) if method == "queries_and_keys" else ()
            both = [self.draw(batch, count, length, shape.head_dim) for count in heads]
            return [*both, self.draw(batch, length, shape.dim), keys]
        own = keys[-(queries or length) :].clone()
        z = self.draw(batch, shape.heads, len(own), length)
        if method == "weights":
            return [z.masked_fill(is_later(own, keys), -math.inf), own, keys]
        return [z, self.draw(batch, shape.heads, len(own), shape.head_dim), own, keys]

    def repetitive(self, arguments: list[Tensor], size: float) -> list[Tensor]:
        """Tokens of only three kinds. Random ones are never alike, so a test for likeness would never be met."""
        *heads, x, positions = arguments
        kinds = torch.randint(3, positions.shape, generator=self.generator)
        # Queries and keys keep a little of their own, so that no two logits tie.
        return [*(own[:, :, kinds] + 0.05 * own for own in heads), size * x[:, kinds], positions]

    def traced_arguments(self, method: str) -> list[Tensor]:
        """The sizes differ and exceed 1, or the tracer would take them for constants."""
        return self.arguments(method, 3, min(13, self.longest), 7)

    def run(self, method: str, arguments: list[Tensor]) -> list[Tensor]:
        wanted = [argument.shape for argument in arguments[: 2 if method == "queries_and_keys" else 1]]
        if method == "bias":
            wanted = [torch.Size([self.shape.heads, len(arguments[0])])]
        try:
            results: list[Tensor] = self.calls[method](arguments)
        except Exception as error:
            raise RefusalError(
                method, f"{summary_of(error)} (with positions up to {int(arguments[-1].max())})"
            ) from error
        found = [list(result.shape) if isinstance(result, Tensor) else type(result).__name__ for result in results]
        if found != list(map(list, wanted)):
            raise RefusalError(
                method, f"it returns {str(found)[1:-1]}, and must return {str(list(map(list, wanted)))[1:-1]}"
            )
        if not all(result.is_floating_point() for result in results):
            raise RefusalError(method, f"it returns {results[0].dtype}, and must return real numbers")
        return results

    @torch.no_grad()
    def check_is_a_function(self) -> None:
        """Also finds the arguments that each method changes in place."""
        before = fingerprint_of(self.module)
        for method, call in self.calls.items():
            arguments = self.traced_arguments(method)
            own = [argument.clone() for argument in arguments]
            versions = [argument._version for argument in own]
            results = self.run(method, own)
            call.copied = {index for index, argument in enumerate(own) if argument._version != versions[index]}
            if fingerprint_of(self.module) != before:
                raise RefusalError(
                    method,
                    "it stores something in `self`, which a graph can't: compute it in __init__, or at each call",
                )
            self.module.eval()
            again = self.run(method, arguments)
            self.module.train()
            if not is_same([result.nan_to_num() for result in again], [result.nan_to_num() for result in results]):
                raise RefusalError(
                    method, "it is random, or differs between training and evaluation. Remove any dropout"
                )

    def attention(self, methods: list[str], tokens: list[Tensor], first: int, last: int) -> list[Tensor]:
        """The weights of the queries from `first` to `last`, after whatever else must not depend on later tokens."""
        q, k, _, positions = tokens
        if "queries_and_keys" in methods:
            q, k = (result.float() for result in self.run("queries_and_keys", tokens))
        queries, keys = positions[first:last], positions[:last]
        seen = [q[:, :, first:last], k[:, :, first:last]] if self.is_strict else []
        shared = k[:, :, :last].repeat_interleave(q.shape[1] // k.shape[1], 1)
        z = q[:, :, first:last] @ shared.mT / math.sqrt(q.shape[3])
        if "bias" in methods:
            z = z + self.run("bias", [positions])[0].float()[:, (queries[:, None] - keys).clamp(min=0)]
        if "logits" in methods:
            z = self.run("logits", [z, q[:, :, first:last], queries, keys])[0].float()
        later = is_later(queries, keys)
        z = z.masked_fill(later, -math.inf)
        weights = self.run("weights", [z, queries, keys])[0].float() if "weights" in methods else z.softmax(3)
        return [*seen, *([z] if self.is_strict else []), weights.masked_fill(later, 0)]

    def outputs(self, methods: list[str], tokens: list[Tensor], first: int, last: int) -> list[Tensor]:
        if methods == ["embed"]:
            return [self.run("embed", tokens[2:])[0][:, None, first:last]]
        return self.attention(methods, tokens, first, last)

    def stages(self) -> list[list[str]]:
        """The embedding, and attention with all of its methods."""
        in_attention = [method for method in self.calls if method != "embed"]
        return [stage for stage in (["embed"] * ("embed" in self.calls), in_attention) if stage]

    def blame(self, methods: list[str], find: Any) -> None:
        """Refuses the first method with which `find` has a fault to tell, if it has one with all of them."""
        if find(methods):
            count, fault = next((count, found) for count in range(1, 6) if (found := find(methods[:count])))
            raise RefusalError(methods[:count][-1], fault)

    def find_infinity(self, methods: list[str]) -> str | None:
        length = min(SHORT, self.longest)
        tokens = self.arguments("queries_and_keys", 2, length)
        inputs = [*(tensor.requires_grad_() for tensor in tokens[:3]), *self.learned()]
        output = self.outputs(methods, tokens, 0, length)[-1]
        if not output.isfinite().all():
            return "it gives NaN or infinity"
        if not output.requires_grad:
            return None
        gradients = torch.autograd.grad(output, inputs, self.draw(*output.shape), allow_unused=True)
        if all(gradient is None or gradient.isfinite().all() for gradient in gradients):
            return None
        return (
            "its gradient is NaN or infinite. Later keys are masked only afterwards, so clamp what "
            "they give to a logarithm, a root or a division"
        )

    @torch.no_grad()
    def find_leak(self, methods: list[str]) -> str | None:
        """Compares each output with that of a sequence which ends there, of a lone query, and of a lone sequence."""
        short, long = min(SHORT, self.longest), min(LONG, self.longest)
        random = self.arguments("queries_and_keys", 2, short)
        blocks = [(tokens, 0, short) for tokens in (random, *(self.repetitive(random, size) for size in SIZES))]
        blocks += [(self.arguments("queries_and_keys", 1, long), row - 2, row + 2) for row in (long // 3, long - 3)]
        for tokens, first, last in blocks:
            whole = self.outputs(methods, tokens, first, last)
            for row in range(first, last) if len(tokens[0]) > 1 else [first + 1]:
                q, k, x, positions = tokens
                cut = [q[:, :, : row + 1], k[:, :, : row + 1], x[:, : row + 1], positions[: row + 1]]
                trials = {
                    "depends on later tokens, or on how many there are, so the model would see its own targets": (
                        cut,
                        first,
                    ),
                    "depends on other queries, or on its place among them. Queries go through in blocks, so mask by "
                    "key_positions > query_positions[:, None], and not with tril": (cut, row),
                    "depends on other sequences of the batch": ([*(own[:1] for own in cut[:3]), cut[3]], row),
                }
                for fault, (seen, begin) in trials.items():
                    own = [output[:, :, -1] for output in self.outputs(methods, seen, begin, row + 1)]
                    if not is_same(
                        [all[: len(one), :, row - first, : one.shape[2]] for all, one in zip(whole, own, strict=True)],
                        own,
                    ):
                        return f"the output at position {row} {fault}"
        return None

    def learned(self) -> list[Tensor]:
        return [parameter for parameter in self.module.parameters() if parameter.requires_grad]

    def check_is_causal(self) -> None:
        """A parameter that starts at 0 would hide what it multiplies, so this leaves the parameters moved."""
        for stage in self.stages():
            self.blame(stage, self.find_infinity)
        for parameter in self.learned():
            initial = parameter.data
            parameter.data = initial * (1 + 0.1 * self.draw(*initial.shape)) + 0.05 * self.draw(*initial.shape).abs()
            if any(map(self.find_infinity, self.stages())):
                parameter.data = initial
        for stage in self.stages():
            self.blame(stage, self.find_leak)

    @torch.no_grad()
    def mixes_tokens(self, method: str) -> bool:
        """Whether a token's result depends on more than that token and its position."""
        random = self.arguments(method, 1, min(LONG, self.longest))
        short = self.arguments(method, 1, min(256, self.longest))
        for arguments in (random, *(self.repetitive(short, size) for size in SIZES)):
            whole = self.run(method, arguments)
            shuffled = torch.randperm(len(arguments[-1]), generator=self.generator)
            for chosen in (shuffled, shuffled[:1], shuffled[:5]):
                some = [*(argument[..., chosen, :] for argument in arguments[:-1]), arguments[-1][chosen]]
                try:
                    if not is_same(self.run(method, some), [result[..., chosen, :] for result in whole]):
                        return True
                except RefusalError:
                    return True
        # A table of positions must also reach the sweep's last.
        self.run(method, [*some[:-1], self.longest - 1 - torch.arange(5)])
        return False

    @torch.no_grad()
    def check_far_bias(self) -> None:
        if "bias" in self.calls and not (self.run("bias", [torch.arange(self.longest)])[0] < math.inf).all():
            raise RefusalError("bias", f"it gives NaN or infinity for some distance below {self.longest}")

    def sizes_to_check(self, method: str, graph: Graph) -> list[tuple[int, int, int]]:
        """Each is a batch, a length and a number of queries. Some lie past any bound that the tracer has assumed."""
        sizes = [(1, 1, 1), (2, 2, 2), (1, 9, 1), (2, SHORT, 6), (1, 17, 17)]
        if graph.size_bound < max(self.longest, 256):
            past = int(graph.size_bound) + 1
            if past > 2 * LONG:
                raise RefusalError(method, f"its graph would serve only sizes up to {past - 1}")
            sizes += [(1, past, 3), (1, past + 6, 3), *([(past, 4, 4), (1, past, past)] if past <= 256 else [])]
        return [(batch, min(length, self.longest), queries) for batch, length, queries in sizes]

    def cases(self, method: str, graph: Graph, archive: Archive) -> list[dict[str, Any]]:
        """Inputs, outputs and gradients that the engine must reproduce, as worker/module/check.cpp reads them."""
        cases = []
        for batch, length, queries in self.sizes_to_check(method, graph):
            arguments = [
                own.requires_grad_(own.is_floating_point()) for own in self.arguments(method, batch, length, queries)
            ]
            inputs = [*arguments, *map(state_of(self.module).get, graph.state)]
            wanted = {index: own for index, own in enumerate(inputs) if own is not None and own.requires_grad}
            outputs = self.run(method, arguments)
            upstream = [self.draw(*output.shape).to(output.dtype) for output in outputs]
            total = sum((output * gain).sum() for output, gain in zip(outputs, upstream, strict=True))
            assert isinstance(total, Tensor)
            gradients = (
                torch.autograd.grad(total, list(wanted.values()), materialize_grads=True)
                if total.requires_grad
                else map(torch.zeros_like, wanted.values())
            )
            tensors: dict[str, Any] = {
                "inputs": inputs,
                "outputs": outputs,
                "upstream": upstream,
                "gradients": gradients,
            }
            numbers = {name: list(map(archive.add, listed)) for name, listed in tensors.items()}
            cases.append(
                numbers
                | {"method": method, "wanted": list(wanted), "size": f"a batch of {batch} and a length of {length}"}
            )
        return cases


def state_of(module: nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
