"""How an analysis reads in a terminal and, with no kernel, in a notebook or a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_CELL = "text-align:left;vertical-align:top;padding:.3em 1.2em .3em .4em"


@dataclass(frozen=True)
class Findings:
    """A title, the conclusion in plain words, figures as (name, value, remark), and small print."""

    title: str
    conclusion: str
    figures: Sequence[tuple[str, str, str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        names, values = (max((len(row[n]) for row in self.figures), default=0) for n in (0, 1))
        lines = [f"{n:<{names}}  {v:<{values}}  {remark}".rstrip() for n, v, remark in self.figures]
        parts = [f"{self.title}\n{self.conclusion}", "\n".join(lines), "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))

    def html(self, below: str = "") -> str:
        """In the page's own colours, so that it suits light and dark themes. `below` is more HTML."""
        rows = [(escape(n), f"<b>{escape(v)}</b>", escape(remark)) for n, v, remark in self.figures]
        notes = "".join(f'<div style="opacity:.7;font-size:.9em">{escape(n)}</div>' for n in self.notes)
        # The class names keep MathJax away from dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em"><div><b>{escape(self.title)}'
            f'</b></div><p style="margin:.3em 0">{escape(self.conclusion)}</p>{html_table(rows)}{notes}'
            f"{below}</div>"
        )


def html_table(rows: Sequence[Sequence[str]], headings: Sequence[str] = ()) -> str:
    """Cells that are HTML already, as a table."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="{_CELL}">{cell}</{tag}>' for cell in cells) + "</tr>"

    head = f"<thead>{line('th', headings)}</thead>" if headings else ""
    body = "".join(line("td", row) for row in rows)
    return (
        f'<table style="margin:.5em 0;table-layout:auto">{head}<tbody>{body}</tbody></table>' if rows else ""
    )


def shortened(text: str, limit: int) -> str:
    """`text`, or its start and a mark that there is more."""
    return text if len(text) <= limit else text[:limit].rstrip() + "…"
