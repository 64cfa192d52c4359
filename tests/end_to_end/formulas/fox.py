"""The logarithms of the gates after the key, up to the query."""

import torch

CASES = {"": {}, "windowed": {"pattern": "LG", "window": 7}}
AXES = {"fox_bias": [0, 4]}


def bias(at):
    gates = torch.sigmoid(at.x @ at.weight("gate").T + at.weight("gate.bias")).log()
    t = at.t[:, 0]
    between = (t[None, :, None] < t) & (t <= t[:, None, None])
    return torch.einsum("tjl,blh->bhtj", between.double(), gates)
