"""Setting aside the differences between texts that a reader does not see."""

from functools import cache

import polars as pl

INVISIBLE = r"[\p{Cf}\p{Variation_Selector}[\p{Cc}&&\S]]"

_UNSEEN = dict.fromkeys("\xad\u200b\u2060\ufeff\u200e\u200f", "")
# Marks, Hangul letters and the few signs that Unicode's composed form rewrites.
_DECOMPOSED = r"[\p{M}\u1100-\u11ff\u0374\u037e\u0387\u1f71-\u1ffd\u2126\u212a\u212b\uf900-\ufaff]"


@cache
def _beyond_lower_case() -> dict[str, str]:
    """Where case folding goes further than lower-casing, as from ß to ss."""
    lower = (chr(code) for code in range(0x80, 0xFB18))
    folds = {char: char.casefold() for char in lower if char.islower() and char.casefold() != char}
    # Lower-casing İ leaves a second dot.
    return folds | {"i\u0307": "i"}


def fold_case(text: pl.Expr) -> pl.Expr:
    """Text without its case."""
    return text.str.to_lowercase().str.replace_many(_beyond_lower_case())


def with_single_spaces(text: pl.Expr) -> pl.Expr:
    """Each run of whitespace as one plain space."""
    return text.str.replace_all(r"\s{2,}|[\s&&[^ ]]", " ")


def folded(texts: pl.Series, *, case_sensitive: bool) -> pl.Series:
    """Texts composed, without unseen marks and, unless `case_sensitive`, without case.

    Each costly step runs only on the rows that need it, which for most text is none.
    """
    plain = texts if case_sensitive else texts.str.to_lowercase()
    swaps = _UNSEEN | ({} if case_sensitive else _beyond_lower_case())
    rows = (plain.str.len_bytes() != plain.str.len_chars()).arg_true()
    unusual = rows.filter(plain.gather(rows).str.contains(f"{_DECOMPOSED}|[{''.join(k[-1] for k in swaps)}]"))
    return updated(plain, unusual, pl.first().str.normalize("NFC").str.replace_many(swaps))


def updated(texts: pl.Series, rows: pl.Series, change: pl.Expr) -> pl.Series:
    """`texts` with `change` made to the given rows only."""
    if rows.is_empty():
        return texts
    return texts.clone().scatter(rows, texts.gather(rows).to_frame().select(change).to_series())
