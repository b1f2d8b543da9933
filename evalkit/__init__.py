"""Decide whether an AI agent's answers are good enough.

Start with `evaluate(cases, methods)`. Each name loads on first use, so importing evalkit is instant.
"""

from importlib import import_module

_HOMES = {
    "Check": "methods",
    "CompareMeaning": "methods",
    "Custom": "methods",
    "EvalkitError": "errors",
    "ExactMatch": "methods",
    "Example": "judges.tasks",
    "GeneralQuality": "methods",
    "KeywordMatch": "methods",
    "Method": "methods",
    "ResponseMatch": "methods",
    "Results": "results",
    "Rubric": "methods",
    "RunStopped": "errors",
    "SetupError": "errors",
    "Suite": "suite",
    "TextSimilarity": "methods",
    "ToolUse": "methods",
    "ValidationInstructions": "methods",
    "dry_run": "evaluation",
    "evaluate": "evaluation",
    "read_cases": "cases.reading",
    "write_cases": "cases.writing",
    "read_results": "recorded",
    "compare": "analysis.comparison",
    "report": "reports",
    "trend": "analysis.trend",
    "all_of_k": "analysis.repeats",
    "flaky": "analysis.repeats",
    "read_labels": "cases.labels",
    "tune": "analysis.tuning",
    "align": "analysis.alignment",
    "refine": "analysis.refinement",
    "alignment_history": "analysis.history",
    "LLMJudge": "judges.llm",
    "EmbeddingEndpoint": "judges.embedding_endpoint",
    "LocalJudge": "judges.local",
    "CascadeJudge": "judges.cascade",
    "run_agent": "agents",
    "ChatAgent": "agents",
    "CopilotStudioAgent": "agents",
    "DirectLineAgent": "agents",
}
_PACKAGES = ("plot", "reports", "widgets")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return import_module(f"evalkit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
    return getattr(import_module(f"evalkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
