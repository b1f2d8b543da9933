"""The judge that asks a language model, through any OpenAI-compatible service."""

from evalkit.judges.llm.judge import LLMJudge

__all__ = ["LLMJudge"]
