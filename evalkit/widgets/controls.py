"""The controls that suit each method's options, for the Tuner and the set-up alike."""

from collections.abc import Iterable
from typing import Any

import ipywidgets as ui

from evalkit.analysis.sweep import current_rule, threshold_of
from evalkit.methods import Custom, ExactMatch, KeywordMatch, Method, Rubric, ToolUse

Span = tuple[float, float, float]

_MOST_DECIMALS = 7
_FLAGS: dict[type[Method], dict[str, str]] = {
    ExactMatch: {"case_sensitive": "Case sensitive", "ignore_whitespace": "Ignore whitespace"},
    KeywordMatch: {"case_sensitive": "Case sensitive"},
    ToolUse: {
        "ordered": "In order",
        "allow_extra": "Allow extra tools",
        "compare_arguments": "Compare arguments",
    },
}


class Controls:
    """A control for each of a method's options, starting from the method's own values.

    Args:
        method: The method as it starts.
        span: The lowest and highest threshold, and the step. By default, the method's scale.
        stops: Thresholds that the slider must be able to rest on.
        only_rule: Leave out the options that would need the cases to be measured again.
    """

    def __init__(
        self, method: Method, span: Span | None = None, stops: Iterable[float] = (), only_rule: bool = False
    ) -> None:
        self.method = method
        if isinstance(method, Custom):
            self.widgets = {
                label: ui.Checkbox(label in method.passing, description=f"{label} passes", indent=False)
                for label in (*method.passing, *method.failing)
            }
        else:
            self.widgets = _rule_control(method, span, stops) | ({} if only_rule else _other_controls(method))
        self._start = {option: widget.value for option, widget in self.widgets.items()}

    def options(self) -> Any:
        """Everything that the controls say, as `with_rule` takes it."""
        values = {option: self._value(option) for option in self.widgets}
        if isinstance(self.method, Custom):
            return [label for label, passes in values.items() if passes]
        return values

    def _value(self, option: str) -> Any:
        widget, start = self.widgets[option], self._start[option]
        if not isinstance(widget.value, float):
            return widget.value
        value = widget.value
        if isinstance(widget, ui.FloatSlider):
            # A slider gives 0.7000000000000001, which a score of 0.7 fails, and cannot rest on 2/3.
            value = round(value, _MOST_DECIMALS)
            value = start if value == round(start, _MOST_DECIMALS) else value
        return int(value) if value.is_integer() else value

    def changes(self) -> Any:
        """The shortest argument of `with_rules` that leads here from the start; None if nothing has moved."""
        moved = [option for option, start in self._start.items() if self._value(option) != start]
        if not moved:
            return None
        options = self.options()
        if isinstance(self.method, Custom):
            return options
        return (
            options[moved[0]]
            if moved == [self.method.rule]
            else {option: options[option] for option in moved}
        )

    def drop(self) -> None:
        """Offer no control, where none could change a verdict."""
        self.widgets, self._start = {}, {}

    def reset(self) -> None:
        """Put every control back."""
        for option, start in self._start.items():
            self.widgets[option].value = start


def _rule_control(method: Method, span: Span | None, stops: Iterable[float]) -> dict[str, ui.Widget]:
    rule, threshold = current_rule(method), threshold_of(method)
    if isinstance(method, KeywordMatch):
        return {"mode": ui.ToggleButtons(options=["all", "any"], value=rule, description="Keywords needed")}
    if isinstance(method, ToolUse):
        shares = sorted({0.75, 0.5, 0.25, *([] if threshold is None else [threshold])}, reverse=True)
        options = [("all", "all"), ("any", "any"), *((f"{100 * share:g}%", share) for share in shares)]
        return {"mode": ui.ToggleButtons(options=options, value=rule, description="Tools needed")}
    if isinstance(method, Rubric):
        return {"passing_grade": ui.IntSlider(rule, min=1, max=5, description="Passing grade")}
    if threshold is None or method.rule is None:
        return {}
    if span is None and method.scale is None:
        return {method.rule: ui.FloatText(threshold, description="Threshold")}
    low, high = method.scale or (0, 0)
    low, high, step = span or (low, high, (high - low) / 100)
    # The browser moves a handle to the nearest step, and that must not change a threshold unasked.
    decimals = max(map(_decimals, (step, threshold, *stops)))
    slider = ui.FloatSlider(
        threshold,
        min=low,
        max=high,
        step=10**-decimals if decimals else 1,
        readout_format=f".{decimals}f",
        description="Threshold",
    )
    return {method.rule: slider}


def _other_controls(method: Method) -> dict[str, ui.Widget]:
    controls = {}
    if isinstance(method, KeywordMatch):
        options = [("whole word", "word"), ("substring", "substring")]
        controls["match"] = ui.ToggleButtons(options=options, value=method.match, description="Match")
    for option, description in _FLAGS.get(type(method), {}).items():
        controls[option] = ui.Checkbox(bool(getattr(method, option)), description=description, indent=False)
    return controls


def _decimals(value: float) -> int:
    return next((n for n in range(_MOST_DECIMALS) if round(value, n) == value), _MOST_DECIMALS)
