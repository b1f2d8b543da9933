"""Gaussian-process regression on a few dozen examples, with nothing for the user to set.

A criterion may follow the measures in a straight line (coverage), in a curve (neither too short nor too
long), the meaning (tone, refusals) or certain words. Each is a kernel. Several mixes of them, each at
several levels of noise, are averaged by how likely they make the examples.
"""

import numpy as np

from evalkit.judges.local.instruments import Floats
from evalkit.judges.local.traits import Traits

# Weights of the kernels: line, curve, meaning, wording.
_MIXES = np.array(
    [(1, 0, 0, 0), (1, 1, 0, 0), (1, 3, 0, 0), (3, 3, 1, 1), (1, 1, 1, 1), (0, 0, 1, 0), (0, 0, 0, 1)]
)
_NOISES = (0.03, 0.1, 0.3, 1, 3, 10)
_TINY = 1e-9


class Regression:
    """Fitted on `targets`, which has a row per example and a column per number to predict."""

    def __init__(self, examples: Traits, targets: Floats) -> None:
        self._mean = targets.mean(0)
        centred = targets - self._mean
        self._standard = {
            name: (np.nanmean(values), np.nanstd(values))
            for name, values in examples.measures.items()
            if np.isfinite(values).any() and np.nanstd(values) > 1e-4
        }
        # Measures that follow the targets count more, but gently: few examples make many chance matches.
        scores = self._scores(examples)
        self._emphasis = (np.linalg.norm(scores.T @ centred, axis=1) / np.linalg.norm(scores, axis=0)) ** 0.4
        self._centres = examples.meaning.mean(0), examples.wording.mean(0)
        self._examples = self._views(examples)
        self._width = 2 * (self._examples[0] ** 2).sum(1).mean() + _TINY
        kernels = self._kernels(examples)
        sizes = np.einsum("kii->k", kernels) / len(targets) + _TINY

        evidence, duals, spreads = [], [], []
        for mix in _MIXES / _MIXES.sum(1, keepdims=True) / sizes:
            values, axes = np.linalg.eigh(np.tensordot(mix, kernels, 1))
            rotated = axes.T @ centred
            for noise in _NOISES:
                inverse = 1 / (values.clip(0) + noise)
                misfit = (inverse @ rotated**2).sum() + _TINY
                evidence.append((np.log(inverse).sum() - len(targets) * np.log(misfit)) / 2)
                dual = axes @ (inverse[:, None] * rotated)
                duals.append(mix[:, None, None] * dual)
                left_out = centred - dual / (axes**2 @ inverse)[:, None]
                spreads.append(left_out.std() / (centred.std() + _TINY))
        # Halving the evidence keeps a small sample from staking everything on one mix.
        belief = np.exp((np.array(evidence) - max(evidence)) / 2)
        belief /= belief.sum()
        self._duals = np.tensordot(belief, np.array(duals), 1)
        self._spread = np.clip(belief @ spreads, 0.5, 1)

    def predict(self, cases: Traits, boldness: float) -> Floats:
        """A row per case. Regression pulls towards the mean; `boldness` 1 restores the targets' spread."""
        return np.asarray(self._mean + (self._kernels(cases) @ self._duals).sum(0) / self._spread**boldness)

    def effects(self, cases: Traits) -> tuple[list[str], Floats, Floats]:
        """The measures' names, each case's standard scores, and what they add in the straight-line part."""
        scores = self._scores(cases)
        slopes = self._emphasis[:, None] * (self._examples[0].T @ self._duals[0])
        return list(self._standard), scores, scores[:, :, None] * slopes

    def _scores(self, cases: Traits) -> Floats:
        scores = np.zeros((len(cases.meaning), len(self._standard)))
        for column, (name, (mean, spread)) in enumerate(self._standard.items()):
            scores[:, column] = (cases.measures.get(name, mean) - mean) / spread
        return np.nan_to_num(scores).clip(-3, 3)

    def _views(self, cases: Traits) -> list[Floats]:
        meaning, wording = self._centres
        return [self._scores(cases) * self._emphasis, cases.meaning - meaning, cases.wording - wording]

    def _kernels(self, cases: Traits) -> Floats:
        views = self._views(cases)
        line, meaning, wording = (ours @ theirs.T for ours, theirs in zip(views, self._examples, strict=True))
        distances = (views[0] ** 2).sum(1)[:, None] + (self._examples[0] ** 2).sum(1) - 2 * line
        return np.array([line, np.exp(-distances / self._width), meaning, wording])
