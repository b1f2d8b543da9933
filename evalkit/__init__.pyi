from . import plot, reports, widgets
from .agents import ChatAgent, CopilotStudioAgent, DirectLineAgent, run_agent
from .analysis.alignment import align
from .analysis.comparison import compare
from .analysis.history import alignment_history
from .analysis.people import check_judge
from .analysis.ranking import rank
from .analysis.refinement import refine
from .analysis.repeats import all_of_k, flaky
from .analysis.trend import trend
from .analysis.tuning import tune
from .cases.labels import read_labels
from .cases.reading import read_cases
from .cases.writing import write_cases
from .errors import EvalkitError, RunStopped, SetupError
from .evaluation import dry_run, evaluate
from .judges.cascade import CascadeJudge
from .judges.embedding_endpoint import EmbeddingEndpoint
from .judges.llm import LLMJudge
from .judges.local import LocalJudge
from .judges.tasks import Example
from .methods import (
    Check,
    CompareMeaning,
    Custom,
    ExactMatch,
    GeneralQuality,
    KeywordMatch,
    Method,
    ResponseMatch,
    Rubric,
    TextSimilarity,
    ToolUse,
    ValidationInstructions,
)
from .recorded import read_results
from .reports import report
from .results import Results
from .suite import Suite

__all__ = [
    "CascadeJudge",
    "ChatAgent",
    "Check",
    "CompareMeaning",
    "CopilotStudioAgent",
    "Custom",
    "DirectLineAgent",
    "EmbeddingEndpoint",
    "EvalkitError",
    "ExactMatch",
    "Example",
    "GeneralQuality",
    "KeywordMatch",
    "LLMJudge",
    "LocalJudge",
    "Method",
    "ResponseMatch",
    "Results",
    "Rubric",
    "RunStopped",
    "SetupError",
    "Suite",
    "TextSimilarity",
    "ToolUse",
    "ValidationInstructions",
    "align",
    "alignment_history",
    "all_of_k",
    "check_judge",
    "compare",
    "dry_run",
    "evaluate",
    "flaky",
    "plot",
    "rank",
    "read_cases",
    "read_labels",
    "read_results",
    "refine",
    "report",
    "reports",
    "run_agent",
    "trend",
    "tune",
    "widgets",
    "write_cases",
]
