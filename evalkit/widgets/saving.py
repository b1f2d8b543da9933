"""Saving a widget's set-up as a suite file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import ipywidgets as ui

from evalkit.errors import SetupError
from evalkit.methods import Check
from evalkit.suite import Suite, is_built_in
from evalkit.widgets.shell import button, note, reporting


def suite_saver(current: Callable[[], Suite], message: ui.HTML) -> list[ui.Widget]:
    """A box for a file name, and a button that saves there. It asks before it replaces another's file."""
    name = ui.Text("suite.toml", description="Suite file")
    replaceable: set[Path] = set()

    def save() -> None:
        with reporting(message):
            suite, path = current(), Path(name.value.strip()).expanduser()
            if path.suffix.lower() != ".toml":
                raise SetupError(f"A suite file's name ends in .toml; received {name.value!r}.")
            is_unasked = path.exists() and path not in replaceable
            replaceable.add(path)
            if is_unasked:
                raise SetupError(f"{path} exists. Press Save suite again to replace it, or change the name.")
            code = [
                method for method in suite.methods if isinstance(method, Check) or not is_built_in(method)
            ]
            kept = [method for method in suite.methods if method not in code]
            # With only code to save, the suite's own refusal says what to do.
            (replace(suite, methods=kept) if kept else suite).save(path)
            text = f"Saved. Run it with ek.evaluate(cases, {str(path)!r})."
            if code:
                text += f" A file holds no code, so pass {', '.join(m.name for m in code)} beside it."
            message.value = note(text, "pass")

    return [name, button("Save suite", save)]
