"""Live views for Jupyter. Each is an ipywidgets box, so it can be placed in a layout of your own."""

from evalkit.widgets.explorer import Explorer
from evalkit.widgets.grader import Grader
from evalkit.widgets.setup import Setup
from evalkit.widgets.tuner import Tuner

__all__ = [
    "Explorer",
    "Grader",
    "Setup",
    "Tuner",
]
