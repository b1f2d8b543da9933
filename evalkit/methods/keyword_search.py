"""Finding literal keywords in texts, as whole words and numbers, without a loop over rows."""

import polars as pl

from evalkit.concurrency import on_all_cores
from evalkit.methods.folding import folded, updated, with_single_spaces

ABSENT, INSIDE, WHOLE = 0, 1, 2

# Scripts written without spaces have no word boundaries to see, and Korean joins particles to words.
_UNSPACED = (
    r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_WORD = rf"[[\p{{L}}\p{{Nd}}\p{{M}}]--[{_UNSPACED}\p{{Variation_Selector}}\u20e3]]"
# What may stand beside each kind of edge. An underscore joins `snake_case`, but not Markdown's `_this_`.
# A digit is also joined by a sign, a decimal mark or a thousands separator; `3-5` is a range.
_BEFORE = {
    "letter": rf"(?:^|[^{_WORD}_])_*",
    "digit": rf"(?:(?:^|[^{_WORD}_.,\-−])_*|(?:^|\D),|[^\d\s]\.|[^\s(\[=:*][\-−])",
    "other": "",
}
_AFTER = {
    "letter": rf"_*(?:$|[^{_WORD}_])",
    "digit": rf"(?:_*(?:$|[^{_WORD}_.,])|[.,](?:$|\D))",
    "other": "",
}
_LOOKALIKES = {"’": "'", "‘": "'", "ʼ": "'", "´": "'", "“": '"', "”": '"', "‐": "-", "‑": "-"}
_SLICE_ROWS = 12_500


def find_keywords(texts: pl.Series, keywords: pl.Series, *, case_sensitive: bool) -> pl.Series:
    """For each text, a list that tells of each of its keywords: `ABSENT`, `INSIDE` a word, or `WHOLE`."""
    # A slice stays in the processor's cache through all the steps, and keeps its core busy.
    starts = range(0, len(texts), _SLICE_ROWS)
    slices = [(texts.slice(start, _SLICE_ROWS), keywords.slice(start, _SLICE_ROWS)) for start in starts]
    return pl.concat(on_all_cores(lambda part: _find(part[0], part[1], case_sensitive), slices), rechunk=True)


def _find(texts: pl.Series, keywords: pl.Series, case_sensitive: bool) -> pl.Series:
    pairs = pl.DataFrame({"keyword": keywords}).with_row_index("row")
    pairs = pairs.explode("keyword", empty_as_null=False).drop_nulls()
    rows = pairs["row"]

    words = folded(pairs["keyword"], case_sensitive=case_sensitive)
    phrases = words.str.contains(rf"[\s'\"\-{''.join(_LOOKALIKES)}]").arg_true()
    words = updated(words, phrases, _as_phrase(pl.first()))
    texts = folded(texts, case_sensitive=case_sensitive)
    texts = updated(texts, rows.gather(phrases).unique(maintain_order=True), _as_phrase(pl.first()))

    pairs = pl.DataFrame({"text": texts.gather(rows), "keyword": words})
    found = _first_occurrence(pairs)
    unsure = (found == INSIDE).arg_true()
    found.scatter(unsure.filter(_stands_alone(pairs[unsure])), WHOLE)

    grouped = pl.DataFrame({"row": rows.set_sorted(), "found": found}).group_by("row", maintain_order=True)
    lists = grouped.agg("found")
    if lists.height < len(texts):
        every = texts.to_frame("text").with_row_index("row").select("row")
        lists = every.join(lists, on="row", how="left", maintain_order="left")
    return lists["found"].fill_null([])


def _as_phrase(text: pl.Expr) -> pl.Expr:
    """No line break, curly quote or end of Markdown's bold comes between the words of a phrase."""
    return (
        with_single_spaces(text).str.replace_all(r"\*\* (?:\*\*)?| \*\*", " ").str.replace_many(_LOOKALIKES)
    )


def _first_occurrence(pairs: pl.DataFrame) -> pl.Series:
    """Settle most pairs from the bytes at the first hit. Those left as `INSIDE` may yet be whole."""
    text, keyword, start = pl.col("text").cast(pl.Binary), pl.col("keyword").cast(pl.Binary), pl.col("start")

    def byte(of: pl.Expr, at: pl.Expr | int) -> pl.Expr:
        return of.bin.get(at, null_on_oob=True).fill_null(ord(" "))

    def is_gap(code: pl.Expr) -> pl.Expr:
        return (code < ord("0")) | code.is_between(ord(":"), ord("@"))

    end = start + keyword.bin.size()
    is_whole = (
        ((start == 0) | is_gap(byte(text, start - 1)))
        & is_gap(byte(text, end))
        # Digits sort below letters, and need the closer look.
        & (byte(keyword, 0) > ord("9"))
        & (byte(keyword, -1) > ord("9"))
    )
    is_hit = start.is_not_null() & (keyword.bin.size() > 0)
    return (
        pairs.with_columns(start=pl.col("text").str.find(pl.col("keyword"), literal=True).cast(pl.Int64))
        .select(found=is_hit.cast(pl.UInt8) + (is_hit & is_whole).cast(pl.UInt8))
        .to_series()
    )


def _stands_alone(pairs: pl.DataFrame) -> pl.Series:
    """Whether any occurrence of each keyword is a whole word or number."""
    if pairs.is_empty():
        return pl.Series(dtype=pl.Boolean)
    numeric = pairs["keyword"].str.contains(r"^\d|\d$").arg_true()
    pairs = pl.DataFrame([updated(column, numeric, _with_thousands_joined(pl.first())) for column in pairs])

    text, keyword = pl.col("text"), pl.col("keyword")
    first, last = keyword.str.head(1), keyword.str.tail(1)
    opening = keyword.str.extract(rf"(?s)^(?:{_WORD}+|.)", 0)
    kinds = pairs.with_row_index("pair").with_columns(
        before=_edge(first),
        after=_edge(last),
        can_overlap=keyword.str.count_matches(opening, literal=True) > 1,
    )
    alone = pl.repeat(False, pairs.height, eager=True)
    for (before, after, can_overlap), alike in kinds.partition_by(
        "before", "after", "can_overlap", as_dict=True
    ).items():
        # A pattern per keyword would be compiled for each. With the occurrences marked one serves all,
        # except for a phrase such as "ha ha", whose occurrences can overlap.
        if can_overlap:
            is_alone = text.str.contains(_BEFORE[before] + keyword.str.escape_regex() + _AFTER[after])
        else:
            marked = text.str.split(keyword).list.join(first + "\0" + last)
            is_alone = marked.str.contains(rf"{_BEFORE[before]}.\x00.{_AFTER[after]}")
        alone.scatter(alike.filter(is_alone)["pair"], True)
    return alone


def _edge(character: pl.Expr) -> pl.Expr:
    letter_or_other = pl.when(character.str.contains(_WORD)).then(pl.lit("letter")).otherwise(pl.lit("other"))
    return pl.when(character.str.contains(r"\d")).then(pl.lit("digit")).otherwise(letter_or_other)


def _with_thousands_joined(text: pl.Expr) -> pl.Expr:
    """`25 000` is one number. Twice, since each match uses up the group that the next starts with."""
    for _ in range(2):
        text = text.str.replace_all(r"((?-u:\b)[0-9]{1,3})\p{Zs}([0-9]{3}(?-u:\b))", "$1,$2")
    return text
