"""The judge that runs on this machine: small open models, blended by weights fitted to people's verdicts."""

from evalkit.judges.local.judge import LocalJudge

__all__ = ["LocalJudge"]
