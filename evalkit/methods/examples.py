"""Checking the judged examples that a rubric or a custom test carries."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from typing import Any

from evalkit.errors import SetupError
from evalkit.judges.tasks import Example


def checked_examples(
    owner: str, examples: Iterable[Example | Mapping[str, Any]], grades: Collection[int | str]
) -> tuple[Example, ...]:
    """Examples given as `Example` or as mappings, each with one of `grades`."""
    checked = []
    for position, given in enumerate(examples, 1):
        try:
            example = given if isinstance(given, Example) else Example(**given)
        except TypeError:
            keys = ", ".join(key.name for key in fields(Example))
            raise SetupError(
                f"{owner}: example {position} is {str(given)[:120]}. "
                f"It needs question, response and grade, and takes only {keys}."
            ) from None
        if example.grade not in grades or isinstance(example.grade, bool):
            raise SetupError(
                f"{owner}: example {position} has the grade {example.grade!r}. "
                f"Use one of {', '.join(map(repr, grades))}."
            )
        checked.append(example)
    return tuple(checked)
