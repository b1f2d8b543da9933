"""The HTML that widgets and reports share. Users' text is escaped wherever it goes."""

from evalkit.views.cases import Case, case_card, cases_at, scored_cases
from evalkit.views.rendering import SCOPE, render, stylesheet

__all__ = ["SCOPE", "Case", "case_card", "cases_at", "render", "scored_cases", "stylesheet"]
