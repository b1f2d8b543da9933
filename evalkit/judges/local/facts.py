"""The numbers, dates and names in a text. Models are weakest on these, and answers most often wrong.

Digits are read in any language; number words, months, weekdays and units of time in English, Swedish and
Danish.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from evalkit.judges.local.words import recall


def _table(rows: str, values: Iterable[float]) -> dict[str, float]:
    return {word: value for row, value in zip(rows.split(","), values, strict=True) for word in row.split()}


_NUMBERS = _table(
    "zero noll nul, one first en ett et första første, two second twice double två to andra anden,"
    "three third tre tredje, four fourth fyra fire fjärde fjerde, five fifth fem femte,"
    "six sixth sex seks sjätte sjette, seven seventh sju syv sjunde syvende,"
    "eight eighth åtta otte åttonde ottende, nine ninth nio ni nionde niende, ten tenth tio ti tionde tiende,"
    "eleven eleventh elva elleve elfte ellevte, twelve twelfth dozen tolv tolfte tolvte,"
    "thirteen tretton tretten, fourteen fjorton fjorten, fifteen femton femten, sixteen sexton seksten,"
    "seventeen sjutton sytten, eighteen arton atten, nineteen nitton nitten, twenty twentieth tjugo tyve,"
    "thirty thirtieth trettio tredive, forty fyrtio fyrre, fifty femtio halvtreds, sixty sextio tres,"
    "seventy sjuttio halvfjerds, eighty åttio firs, ninety nittio halvfems, hundred hundra hundrede,"
    "thousand tusen tusind tusinde, million miljon miljoner millioner, billion miljard miljarder milliarder,"
    "half halv halvt halva halve, halvanden halvandet halvannan",
    [*range(20), *range(20, 101, 10), 1e3, 1e6, 1e9, 0.5, 1.5],
)
# These are often ordinary words, so they can match a number but never contradict one.
_DOUBTFUL = re.compile(
    "an?|one|first|en|ett?|f[öø]rst[ae]|second|twice|double|andra|anden|third|ni|hal[fv][tae]?|may|march|mar|jan"
)
# These are numbers only in Swedish or Danish, which a few letters and small words give away.
_NORDIC_NUMBERS = ("to", "fire", "sex", "ti", "tres")
_NORDIC = re.compile(
    r"[åäöæø]|\b(?:og|och|er|du|det|den|har|kan|til|med|af|av|uger|dage|timer)\b", re.IGNORECASE
)
_MONTHS = _table(
    "january januari januar jan, february februari februar feb, march mars marts mar, april apr, may maj,"
    "june juni jun, july juli jul, august augusti aug, september sep sept, october oktober oct okt,"
    "november nov, december dec",
    range(1, 13),
)
_WEEKDAYS = _table(
    "monday måndag mandag, tuesday tisdag tirsdag, wednesday onsdag, thursday torsdag, friday fredag,"
    "saturday lördag lørdag, sunday söndag søndag",
    range(7),
)
# In hours. A month is four weeks or thirty days, and a year twelve such months or 365 days.
_DURATIONS = {
    r"sec(ond)?s?|sekund(er)?s?": (1 / 3600,),
    r"min(ute|uter|utter|ut)?s?": (1 / 60,),
    r"h|hours?|timm(e|es|ar|ars)|time|timers?": (1,),
    r"days?|dag(ar|e)?s?|dygn|døgn": (24,),
    r"weeks?|veck(a|or)s?|uger?s?": (168,),
    r"months?|mån(ad|ed)(er)?s?": (672, 720),
    r"years?|års?": (8640, 8760),
}

_PART = "|".join(sorted(_NUMBERS, key=len, reverse=True))
_WORD = rf"(?:{_PART})(?:(?:og)?(?:{_PART})){{0,5}}(?:th|n?de)?\b"
_SCALE = r"(?:hundred|thousand|[mb]illion(?:er)?|milj(?:on|ard)(?:er)?|tusen|tusinde?)\b"
_LINK = rf"(?:-| (?={_SCALE})|(?<=ty) |(?:(?<=dred)|(?<=sand)) (?:and )?)"
_AND_A_HALF = r" (?:and a|och en|och ett|og en|og et) hal(?:f|vt?)\b"
_MENTION = re.compile(
    r"(?P<iso>\b\d{4}-\d\d-\d\d\b)"
    r"|(?P<date>\b\d\d?/\d\d?(?:/\d{4}|/\d\d)?\b|\b\d\d?[.-]\d\d?[.-]\d{4}\b)"
    r"|(?P<clock>\b\d\d?(?:[:.]\d\d)? ?[ap]\.?m\b|\b\d\d?:\d\d\b)"
    r"|(?P<digits>\d{1,3}(?:[ ,.]\d{3}){1,5}(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)?)"
    rf"(?P<scale>k\b| {_SCALE})?"
    rf"|\b(?P<spelled>{_WORD}(?:{_LINK}{_WORD}){{0,8}}"
    rf"(?:{_AND_A_HALF})?|an?(?= (?:hour|week|month|year)\b))"
    rf"|\b(?P<month>{'|'.join(_MONTHS)})\b|\b(?P<weekday>{'|'.join(_WEEKDAYS)})",
    re.IGNORECASE,
)
_UNIT = re.compile(r"[ -]?(?:(?<=half )an? )?([^\W\d]+)")
_LIST_MARKER = re.compile(r"^[ \t]*\d+[.)] (?=[A-ZÅÄÖÆØ*])|\[\^?\d+\^?\]", re.MULTILINE)
_NAME = re.compile(r"(?<=[\w,;] )[A-ZÀ-ÖØ-Þ][^\W\d]+")


_Readings = frozenset[tuple[str, float]]


@dataclass(frozen=True)
class Fact:
    """A number, duration, month or weekday as written. Two agree if one `gives` what the other `accepts`."""

    text: str
    start: int
    kind: str
    gives: _Readings
    accepts: _Readings
    certain: bool = True

    @property
    def is_calendar(self) -> bool:
        """A month or weekday can be mistaken for another, but not for an amount."""
        return all(unit in ("month", "weekday") for unit, _ in self.gives)


def unmatched(text: str, others: Iterable[str]) -> list[Fact]:
    """The facts of `text` that none of `others` gives in any form: "two weeks" matches "14 dagar"."""
    known = [_given(other) for other in others]
    return [f for f in facts(text) if f.certain and all(f.accepts.isdisjoint(each) for each in known)]


def restated(text: str, like: str) -> str:
    """`text` with its numbers as `like` writes them: a model cannot see that 2 years is 24 months."""
    forms = {(f.kind, reading): f.text for f in reversed(facts(like)) if f.certain for reading in f.gives}
    plain, pieces, done = _plain(text), [], 0
    for fact in facts(text):
        same = [forms[key] for reading in sorted(fact.accepts) if (key := (fact.kind, reading)) in forms]
        if (
            same
            and (fact.kind == "duration" or (fact.kind == "number" and fact.certain))
            and fact.start >= done
        ):
            pieces += [plain[done : fact.start], same[0]]
            done = fact.start + len(fact.text)
    return "".join([*pieces, plain[done:]])


def unmatched_names(text: str, others: Iterable[str]) -> list[str]:
    """The capitalised words inside the sentences of `text` that none of `others` has, even misspelt."""
    others = list(others)
    names = [name for name in dict.fromkeys(_NAME.findall(text)) if not facts(name)]
    return [name for name in names if all(recall(name, other) < 0.7 for other in others)]


@lru_cache(maxsize=4096)
def facts(text: str) -> tuple[Fact, ...]:
    """Every number, month and weekday in `text`. List markers and footnotes are not facts."""
    nordic = bool(_NORDIC.search(text))
    mentions = (m for m in _MENTION.finditer(_plain(text)) if nordic or m[0].lower() not in _NORDIC_NUMBERS)
    return tuple(fact for found in mentions for fact in _read(found))


def _plain(text: str) -> str:
    return " ".join(_LIST_MARKER.sub("", text).split())


@lru_cache(maxsize=1024)
def _given(text: str) -> _Readings:
    return frozenset(reading for fact in facts(text) for reading in fact.gives)


def _read(found: re.Match[str]) -> Iterator[Fact]:
    written, lower = found[0], found[0].casefold()
    certain = not _DOUBTFUL.fullmatch(lower)

    def fact(kind: str, units: str, *values: float) -> Fact:
        readings = frozenset((unit, round(value, 6)) for unit in units.split() for value in values)
        return Fact(written, found.start(), kind, readings, readings, certain)

    if found["iso"]:
        year, month, day = map(float, lower.split("-"))
        yield from (fact("date", "number", year), fact("date", "month", month), fact("date", "number", day))
    elif found["date"]:  # Day and month come in either order, and "24/7" is no date at all.
        yield from (fact("date", "number month", float(part)) for part in re.split("[/.-]", lower))
    elif found["clock"]:
        hour, minute, *_ = (*map(float, re.findall(r"\d+", lower)), 0)
        hours = [hour, hour % 12 + 12] if "p" in lower else [hour]
        yield fact("number", "number", *(hour + minute / 100 for hour in hours))
    elif lower in _WEEKDAYS:
        yield fact("weekday", "weekday", _WEEKDAYS[lower])
    elif lower in _MONTHS:
        beside = found.string[max(found.start() - 5, 0) : found.end() + 2]
        certain |= any(map(str.isdigit, beside)) or (written in ("May", "March") and found.start() > 0)
        yield fact("date", "month", _MONTHS[lower])
    elif found["digits"] or found["spelled"]:
        scale = (found["scale"] or "").strip().casefold()
        factor = 1e3 if scale == "k" else _NUMBERS.get(scale, 1)
        values = [v * factor for v in _digits(found["digits"])] if found["digits"] else [_spelled(lower)]
        unit = _UNIT.match(found.string, found.end())
        lengths = [h for name, hs in _DURATIONS.items() if unit and re.fullmatch(name, unit[1]) for h in hs]
        if not (unit and lengths):
            yield fact("number", "number bare", *values)
            return
        # "90 days" agrees with a bare "90" and with "3 months", but not with "90 weeks".
        timed = fact("duration", "hours", *(value * length for value in values for length in lengths)).gives
        gives, accepts = (timed | fact("duration", side, *values).gives for side in ("number", "bare"))
        yield Fact(written + unit[0], found.start(), "duration", gives, accepts, certain or lower == "one")


def _digits(written: str) -> list[float]:
    """Both readings where marks are ambiguous: "1.500" is 1500 in Danish and 1.5 in English."""
    *groups, last = re.split("[ ,.]", written)
    whole, decimal = float("".join([*groups, last])), float(f"{''.join(groups)}.{last}")
    if not groups or (len(last) == 3 and (written[-4] == " " or len(groups) > 1)):
        return [whole]
    return [whole, decimal] if len(last) == 3 else [decimal]


def _spelled(written: str) -> float:
    total = group = 0.0
    for part in re.findall(_PART, re.sub(_AND_A_HALF, " half", written)):
        value = _NUMBERS[part]
        if value >= 1000:
            total, group = total + (group or 1) * value, 0
        else:
            group = (group or 1) * value if value == 100 else group + value
    return 1 if written in ("a", "an") else total + group
