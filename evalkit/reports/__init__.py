"""Reports to share: one HTML file, or a notebook that carries its data."""

from evalkit.reports.carrying import unpack
from evalkit.reports.listing import failed_cases
from evalkit.reports.writing import report

__all__ = ["failed_cases", "report", "unpack"]
