"""Finding literal keywords in texts, as whole words and numbers, without a loop over rows."""

import polars as pl

from evalkit.methods.folding import folded, updated, with_single_spaces

ABSENT, INSIDE, WHOLE = 0, 1, 2

# Scripts written without spaces have no word boundaries to see, and Korean joins particles to words.
_UNSPACED = (
    r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_WORD = rf"[[\p{{L}}\p{{Nd}}\p{{M}}]--[{_UNSPACED}\p{{Variation_Selector}}\u20e3]]"
# What may stand beside a keyword's edge. An underscore joins `snake_case`, but not Markdown's `_this_`.
_BEFORE_LETTER = rf"(?:^|[^{_WORD}_])_*"
_AFTER_LETTER = rf"_*(?:$|[^{_WORD}_])"
# A digit is also joined by a sign, a decimal mark or a thousands separator; `3-5` is a range.
_BEFORE_DIGIT = rf"(?:(?:^|[^{_WORD}_.,\-−])_*|(?:^|\D),|[^\d\s]\.|[^\s(\[=:*][\-−])"
_AFTER_DIGIT = rf"(?:_*(?:$|[^{_WORD}_.,])|[.,](?:$|\D))"


def find_keywords(texts: pl.Series, keywords: pl.Series, *, case_sensitive: bool) -> pl.Series:
    """For each text, a list that tells of each of its keywords: `ABSENT`, `INSIDE` a word, or `WHOLE`."""
    pairs = pl.DataFrame({"keyword": keywords}).with_row_index("row")
    pairs = pairs.explode("keyword", empty_as_null=False).drop_nulls()
    rows = pairs["row"]

    words = folded(pairs["keyword"], case_sensitive=case_sensitive)
    phrases = words.str.contains(r"\s").arg_true()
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
        every = texts.to_frame().select(row=pl.int_range(pl.len(), dtype=rows.dtype))
        lists = every.join(lists, on="row", how="left", maintain_order="left")
    return lists["found"].fill_null([])


def _as_phrase(text: pl.Expr) -> pl.Expr:
    """Neither a line break nor the end of Markdown's bold comes between the words of a phrase."""
    return with_single_spaces(text).str.replace_many(["** **", "** ", " **"], [" "], leftmost=True)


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
        pairs.lazy()
        .with_columns(start=pl.col("text").str.find(pl.col("keyword"), literal=True).cast(pl.Int64))
        .select(found=is_hit.cast(pl.UInt8) + (is_hit & is_whole).cast(pl.UInt8))
        .collect(engine="streaming")
        .to_series()
    )


def _stands_alone(pairs: pl.DataFrame) -> pl.Series:
    """Whether any occurrence of each keyword is a whole word or number."""
    text, keyword = pl.col("text"), pl.col("keyword")
    first, last = keyword.str.head(1), keyword.str.tail(1)

    def beside(edge: pl.Expr, digit: str, letter: str) -> pl.Expr:
        for_letters = pl.when(edge.str.contains(_WORD)).then(pl.lit(letter)).otherwise(pl.lit(""))
        return pl.when(edge.str.contains(r"\d")).then(pl.lit(digit)).otherwise(for_letters)

    def with_thousands_joined(of: pl.Expr) -> pl.Expr:
        # `25 000` is one number. Twice, since each match uses up the group that the next starts with.
        for _ in range(2):
            of = of.str.replace_all(r"((?-u:\b)[0-9]{1,3})\p{Zs}([0-9]{3}(?-u:\b))", "$1,$2")
        return of

    if pairs.is_empty():
        return pl.Series(dtype=pl.Boolean)
    numeric = pairs["keyword"].str.contains(r"^\d|\d$").arg_true()
    pairs = pl.DataFrame([updated(column, numeric, with_thousands_joined(pl.first())) for column in pairs])

    # A pattern per keyword would be compiled for each. Marking the occurrences leaves nine patterns,
    # except for a phrase such as "ha ha", whose occurrences can overlap.
    marked = text.str.split(keyword).list.join(first + "\0" + last)
    can_overlap = keyword.str.count_matches(keyword.str.extract(rf"(?s)^(?:{_WORD}+|.)", 0), literal=True) > 1
    middle = pl.when(can_overlap).then(keyword.str.escape_regex()).otherwise(pl.lit(r".\x00."))
    pattern = (
        beside(first, _BEFORE_DIGIT, _BEFORE_LETTER) + middle + beside(last, _AFTER_DIGIT, _AFTER_LETTER)
    )
    return pairs.select(pl.when(can_overlap).then(text).otherwise(marked).str.contains(pattern)).to_series()
