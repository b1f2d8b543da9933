"""A rubric or a custom test, learnt from its examples. The local judge reads no instructions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from evalkit.agreement import GRADES, Scale
from evalkit.errors import SetupError
from evalkit.judges.base import verdict_schema
from evalkit.judges.examples import as_examples, fingerprint, folds
from evalkit.judges.local.instruments import Floats, Instruments
from evalkit.judges.local.regression import Regression
from evalkit.judges.local.traits import REFERENCES, Traits, traits
from evalkit.judges.tasks import Example, GradeTask, LabelTask

FEWEST_EXAMPLES = 15
# Fitting takes cubic time, and little is gained beyond this.
_MOST_EXAMPLES = 500
_FOLDS = 10
_BATCH = 1000
_OR_AN_LLM = 'or name an LLM judge: judge=ek.LLMJudge("model-name", base_url=..., api_key=...).'


class NotLearnt(SetupError):
    """The examples are too few, or the local judge cannot tell their grades apart."""


def check(task: GradeTask | LabelTask, instruments: Instruments) -> None:
    """Raise `NotLearnt` unless the examples teach the judge to beat a constant grader on unseen cases."""
    _learnt(task, instruments)


def assess(task: GradeTask | LabelTask, cases: pl.DataFrame, instruments: Instruments) -> pl.DataFrame:
    """One verdict per case. A case that is itself an example is judged by a model that never saw it."""
    learner = _learnt(task, instruments)
    rows = [row for some in cases.iter_slices(_BATCH) for row in learner.judge(as_examples(some))]
    return pl.DataFrame([(*row, "local", None) for row in rows], verdict_schema(task), orient="row")


@dataclass(frozen=True)
class _Learner:
    scale: Scale
    references: tuple[str, ...]
    instruments: Instruments
    size: int
    # One model per fold, fitted without it, and last the one that is fitted on everything.
    models: list[Regression]
    fold_of: dict[str, int]

    def judge(
        self, answers: Sequence[Example], measured: Traits | None = None
    ) -> list[tuple[int | str, str]]:
        measured = measured or traits(answers, self.references, self.instruments)
        chosen = np.array([self.fold_of.get(fingerprint(answer), -1) for answer in answers])
        verdicts = {}
        for fold in np.unique(chosen):
            model, some = self.models[fold], measured[chosen == fold]
            names, scores, effects = model.effects(some)
            for n, (row, estimate) in enumerate(
                zip(np.flatnonzero(chosen == fold), model.predict(some), strict=True)
            ):
                value, opening, pulls = self._decided(estimate, effects[n])
                strongest = [at for at in np.argsort(-pulls)[:3] if pulls[at] > 0.04]
                causes = ", ".join(
                    f"{'more' if scores[n, at] > 0 else 'less'} {names[at]}" for at in strongest
                )
                lacks = [REFERENCES[field] for field in self.references if not getattr(answers[row], field)]
                reason = opening + (f". Beside the examples it has {causes}." if causes else ".")
                verdicts[row] = value, reason + (f" Judged without {' or '.join(lacks)}." if lacks else "")
        return [verdicts[row] for row in range(len(answers))]

    def _decided(self, estimate: Floats, effects: Floats) -> tuple[int | str, str, Floats]:
        """The verdict, the start of its reason, and how hard each measure pulled that way."""
        if not self.scale.is_ordered:
            label = self.scale.values[estimate.argmax()]
            return label, f"Most like the examples labelled {label}", effects[:, estimate.argmax()]
        grade = estimate[0].clip(self.scale.values[0], self.scale.values[-1])
        pulls = effects[:, 0] * np.sign(effects.sum())
        return round(grade), f"Estimated at {grade:.1f} from {self.size:,} graded examples", pulls


def _learnt(task: GradeTask | LabelTask, instruments: Instruments) -> _Learner:
    is_graded = isinstance(task, GradeTask)
    noun, given = "grade" if is_graded else "label", Counter(example.grade for example in task.examples)
    if len(task.examples) < FEWEST_EXAMPLES or len(given) < 2:
        has = f"{len(task.examples)}" + (
            f", all with the same {noun}" if len(given) == 1 < given.total() else ""
        )
        raise NotLearnt(
            f"The local judge cannot follow written instructions. It can learn {task.name!r} from at least "
            f"{FEWEST_EXAMPLES} examples (30-50 are usual) with different {noun}s, and has {has}. Give "
            f"{noun}s with ek.widgets.Grader, then align and refine, {_OR_AN_LLM}"
        )
    learner, truth, guesses = _fitted(task.examples, is_graded, instruments.embedder, instruments.entailer)
    scale = GRADES if is_graded else learner.scale
    figures, constant = scale.figures(guesses, truth), scale.baseline(truth)[1]
    # By chance alone, kappa has a standard error of about one over the root of the number of cases.
    if not (figures["alignment"] > constant and figures["kappa"] * np.sqrt(len(truth)) >= 2):
        raise NotLearnt(
            f"The local judge cannot clearly beat a constant grader on {task.name!r}, so it does not grade. "
            f"On examples it had not seen, it aligned {figures['alignment']:.0%} (kappa "
            f"{figures['kappa']:.2f}), and always giving one {noun} aligns {constant:.0%}. Add {noun}s that "
            f"cover the scale, {_OR_AN_LLM}"
        )
    return learner


@lru_cache(maxsize=8)
def _fitted(
    every: tuple[Example, ...], is_graded: bool, embedder: str, entailer: str
) -> tuple[_Learner, list[int | str], list[int | str]]:
    """The learner, its examples' grades, and what it gives them out of fold."""
    examples = sorted(every, key=fingerprint)[:_MOST_EXAMPLES]
    truth = [example.grade for example in examples]
    scale = Scale(sorted(set(truth)), is_graded)
    targets = np.array(truth, float)[:, None] if is_graded else np.eye(len(scale.values))[scale.codes(truth)]
    references = tuple(field for field in REFERENCES if any(getattr(e, field).strip() for e in examples))
    instruments = Instruments(embedder, entailer)
    measured, fold = traits(examples, references, instruments), folds(examples, _FOLDS)
    # Copies of a single answer leave nothing to hold out, and nothing to learn from either.
    kept = [fold != n if fold.any() else fold == 0 for n in range(fold.max() + 2)]
    models = [Regression(measured[rows], targets[rows]) for rows in kept]
    fold_of = dict(zip(map(fingerprint, examples), fold.tolist(), strict=True))
    learner = _Learner(scale, references, instruments, len(examples), models, fold_of)
    return learner, truth, [value for value, _ in learner.judge(examples, measured)]
