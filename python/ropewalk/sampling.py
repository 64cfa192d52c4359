"""Proposes a search's points with Optuna's samplers, and judges its rungs with Optuna's successive halving.

A question has `sampler`, `seed`, `reduction`, `rungs` and `studies`. Each study has its `ranges`, how many new points
are `wanted`, and all of its `trials`: their `number`, `point`, `state`, `rung`, the `status` of that rung, and the
`values` of their rungs so far, of which lower is better. The answer has, for each study, the new `points` and the
trials that are `promoted`.
"""

import importlib.util
import json
import math
import socket
import sys
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState

Record = dict[str, Any]
Point = dict[str, float]

# A sampler may propose the best point again and again. After this many tries, any other point will do.
TRIES_OF_SAMPLER = 30
TRIES_AT_RANDOM = 2000


def make_sampler(name: str, seed: int) -> optuna.samplers.BaseSampler:
    if name == "tpe":
        # Settings such as a base and a factor depend on each other, and trials run side by side.
        return optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
    return optuna.samplers.GPSampler(seed=seed) if name == "gp" else optuna.samplers.RandomSampler(seed=seed)


def distribution_of(span: Record) -> BaseDistribution:
    """It reaches half a step past each end of a range of steps, so that the ends are as likely as the rest."""
    low, high = span["low"], span["high"]
    if not span["points"]:
        margin = 0.499 if span["is_whole"] else 0
        return FloatDistribution(low - margin, high + margin, log=span["is_log"])
    steps = 2 * (len(span["points"]) - 1)
    if span["is_log"]:
        return FloatDistribution(low / (high / low) ** (1 / steps), high * (high / low) ** (1 / steps), log=True)
    return FloatDistribution(low - (high - low) / steps, high + (high - low) / steps)


def snapped(span: Record, value: float) -> float:
    """Returns the nearest value that the range has. Without a count, that has just the digits that tell it apart."""
    low, high = span["low"], span["high"]
    if span["points"]:
        return float(
            min(span["points"], key=lambda point: abs(math.log(point / value) if span["is_log"] else point - value))
        )
    resolution = (min(value, high - low) if span["is_log"] else high - low) / 1000
    return float(min(max(round(value, 0 if span["is_whole"] else -math.floor(math.log10(resolution))), low), high))


class Study:
    """Keeps an Optuna study in step with the trials that Ropewalk has stored."""

    def __init__(self, question: Record, known: Record) -> None:
        self.ranges = {span["name"]: span for span in known["ranges"]}
        self.space = {name: distribution_of(span) for name, span in self.ranges.items()}
        self.reduction, self.rungs = question["reduction"], question["rungs"]
        # A resumed search must not draw the same numbers again.
        seed = (question["seed"] * 10007 + len(known["trials"])) % 2**32
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=self.reduction)
        self.study = optuna.create_study(sampler=make_sampler(question["sampler"], seed), pruner=pruner)
        self.at_random = make_sampler("random", seed + 1)
        self.trials: dict[tuple[float, ...], optuna.Trial] = {}
        self.reported: dict[int, int] = {}
        self.is_pruned: dict[int, bool] = {}
        self.told: set[int] = set()

    def key_of(self, point: Point) -> tuple[float, ...]:
        return tuple(point[name] for name in self.space)

    def trial_at(self, point: Point) -> optuna.Trial:
        key = self.key_of(point)
        if key not in self.trials:
            self.study.enqueue_trial(point)
            self.trials[key] = self.study.ask(self.space)
        return self.trials[key]

    def take(self, known: Record) -> bool:
        """Tells Optuna what is new of a trial, and returns whether it may go on to its next rung."""
        trial, values = self.trial_at(known["point"]), known["values"]
        if trial.number in self.told:
            return False
        for rung in range(self.reported.get(trial.number, 0), len(values) if self.rungs > 1 else 0):
            trial.report(values[rung], self.reduction**rung)
            self.reported[trial.number], self.is_pruned[trial.number] = rung + 1, trial.should_prune()
        is_open, has_value = known["state"] == "open", known["status"] == "done"
        if known["status"] == "pending" and known["state"] != "invalid":
            return False
        if is_open and has_value and known["rung"] + 1 < self.rungs and not self.is_pruned[trial.number]:
            return True
        self.told.add(trial.number)
        if len(values) == self.rungs:
            self.study.tell(trial, values[-1])
        elif known["status"] == "failed":
            self.study.tell(trial, state=TrialState.FAIL)
        elif self.rungs > 1:
            self.study.tell(trial, state=TrialState.PRUNED)
        else:
            # This teaches the sampler to avoid what diverges, or can't be planned.
            self.study.tell(trial, math.inf)
        return False

    def propose(self) -> Point | None:
        """Returns a point that has not been tried, or None if there seems to be none left."""
        # A Gaussian process would give much the same answer again, and takes long over it.
        tries = 2 if isinstance(self.study.sampler, optuna.samplers.GPSampler) else TRIES_OF_SAMPLER
        for attempt in range(tries + TRIES_AT_RANDOM):
            if attempt < tries:
                asked = self.study.ask(self.space)
                drawn, frozen = asked.params, self.study.tell(asked, state=TrialState.FAIL)
            else:
                drawn = {
                    name: self.at_random.sample_independent(self.study, frozen, name, own)
                    for name, own in self.space.items()
                }
            point = {name: snapped(self.ranges[name], value) for name, value in drawn.items()}
            if self.key_of(point) not in self.trials:
                self.trial_at(point)
                return point
        return None

    def answer(self, known: Record) -> Record:
        # An open trial is judged against all that have ended.
        ordered = sorted(known["trials"], key=lambda trial: trial["state"] == "open")
        promoted = [trial["number"] for trial in ordered if self.take(trial)]
        points = [self.propose() for _ in range(known["wanted"])]
        return {"promoted": promoted, "points": [point for point in points if point is not None]}


def serve() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    studies: dict[str, Study] = {}
    with socket.socket(fileno=sys.stdin.fileno()) as connection, connection.makefile(encoding="utf-8") as questions:
        for line in questions:
            question = json.loads(line)
            for name, known in question["studies"].items():
                if name not in studies:
                    studies[name] = Study(question, known)
            answer = {name: studies[name].answer(known) for name, known in question["studies"].items()}
            connection.sendall(json.dumps(answer).encode() + b"\n")


def check_sampler(request: Record, _folder: Path) -> Record:
    """Optuna imports what its Gaussian process needs only after the first trials."""
    if request["sampler"] == "gp":
        for name in ("scipy", "torch"):
            if importlib.util.find_spec(name) is None:
                raise ImportError(name=name)
    return {"python": sys.executable}
