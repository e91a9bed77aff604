"""Timestamps, and the column that puts a table's rows in time."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from manyfit.arrays import Floats
from manyfit.data.cells import HOURS, Parsed, number_in
from manyfit.data.names import is_numeric, plain, text_of

STAMP = re.compile(
    r"(?:[A-Za-z]{3,9},? )?"
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)"
    r"|\d\d?[-/. ]+[A-Za-zä]{3,9}[-/. ,]+\d{2,4}|\d\d[A-Za-z]{3}\d{4}"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4}|\d{4}年\d\d?月\d\d?日|(?:19|20)\d{6}(?=[ T_]\d\d))"
    r"(?:[ T_,:]+\d\d?[:.]?\d\d.*)?"
)
_CLOCK_NAME = re.compile(r"(?<![a-z])(date|datetime|time|timestamp|epoch|datum|zeit)(?![a-z])")
_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d:?\d\d)$")
# Spellings that pandas does not know: (how a stamp shows it, what to replace, by what)
_RESPELT = (
    ("年", r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3"),
    (r" \d\d\.\d\d\.\d\d$", r" (\d\d)\.(\d\d)\.(\d\d)$", r" \1:\2:\3"),
    (r"^\d\d[A-Za-z]{3}\d{4}", r"^(\d\d)([A-Za-z]{3})(\d{4}):?", r"\1 \2 \3 "),  # SAS and JMP
    (r"^\d\d?\. ?[A-Z]", r"^(\d\d?)\. ?([A-Za-zä]{3})[a-z]*\.? ?", r"\1 \2 "),
    *(
        (r"^\d\d?[-. ]+[A-Z]", rf"\b{german}\b", english)
        for german, english in (("M(är|rz)", "Mar"), ("Mai", "May"), ("Okt", "Oct"), ("Dez", "Dec"))
    ),
)
_MOST_ODD_STAMPS = 20_000  # Each is parsed by itself.
# Numbers that count time: (least, most, the unit or format, the origin)
_COUNTS = (
    (2e4, 8e4, "D", "1899-12-30"),
    (7e5, 7.7e5, "D", -719_529),  # MATLAB's datenum
    (3e8, 4e9, "s", "unix"),
    (3e11, 4e12, "ms", "unix"),
)


class Clock(NamedTuple):
    columns: tuple[str, ...]  # a timestamp, or a date and the time of day
    times: pd.Series  # in UTC, if they had a time zone
    direction: int  # 1 if oldest first, -1 if newest first, 0 if neither


def as_times(column: pd.Series) -> tuple[pd.Series, str] | None:
    """The timestamps in a column of them, and a note if day and month could be swapped."""
    if column.dtype.kind == "M":
        return column, ""
    if is_numeric(column):
        return None
    some = column.head(300).dropna().map(text_of)
    if not len(some) or some.map(STAMP.fullmatch).notna().mean() < 0.8:
        return None
    text = column.reset_index(drop=True).dropna().astype("str").str.strip()
    first = next(cell for cell in some if STAMP.fullmatch(cell))
    for sign, spelling, usual in _RESPELT:
        if re.search(sign, first):
            text = text.str.replace(spelling, usual, regex=True)
    orders = (False, True) if re.match(r"\d\d?[-/.]\d", first) else (False,)
    readings = [_reading(text, day_first) for day_first in orders]
    if re.match(r"\d\d[-/]\d\d[-/]\d\d(?!\d)", first):  # The year may come first, too.
        readings.append(_reading("20" + text, False))

    def merit(way: int) -> tuple[float, ...]:
        """The reading that fits most cells, sorts them best, and spans the least time."""
        steps = _steps(readings[way])
        usual = way == ("." in first[:3])
        return len(steps), abs(np.sign(steps).sum()), -np.abs(steps).sum(), usual

    best, note = max(range(len(readings)), key=merit), ""
    if readings[best].count() < 0.8 * len(text):
        return None
    if any(r.count() == readings[best].count() and not r.equals(readings[best]) for r in readings):
        note = f"Dates such as {first!r} were read with the {('month', 'day', 'year')[best]} first."
    times = readings[best].reindex(range(len(column))).set_axis(column.index)
    return times.dt.tz_localize("UTC") if _ZONE.search(first) else times, note


def parse_times(column: pd.Series) -> Parsed | None:
    if (found := as_times(column)) is None:
        return None
    times, note = found
    at = np.flatnonzero(times.isna().to_numpy() & column.notna().to_numpy())
    stray = column.iloc[at].map(text_of).astype("str").set_axis(at)
    seconds = (times - times.min()).dt.total_seconds().to_numpy()
    return Parsed(seconds, stray[stray != ""], notes=(note,) * bool(note), times=times)


def _reading(text: pd.Series, day_first: bool) -> pd.Series:
    """By the format of the first cell that is left, as long as some are: midnight may differ."""
    times, left = pd.Series(pd.NaT, text.index, "datetime64[us]"), text
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):
            guesses = (guess_datetime_format(cell, dayfirst=day_first) for cell in left.head(50))
            form = next((f for f in guesses if f and _has_order(f, day_first)), None)
            if form is None:
                break
            times = times.fillna(_by_format(left, form))
            left = text[times.isna()]
        if 0 < len(left) <= _MOST_ODD_STAMPS:
            odd = _utc(
                pd.to_datetime(left, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
            )
            # This parser swaps day and month where it must, which would hide the true order.
            lead = pd.to_numeric(left.str.extract(r"^(\d\d?)[-/.]\d")[0])
            times[left.index] = odd.where(
                lead.isna() | (lead == (odd.dt.day if day_first else odd.dt.month))
            )
    return times


def _by_format(text: pd.Series, form: str) -> pd.Series:
    if len(text) < _MOST_ODD_STAMPS or re.search("%[^dmYHMS]", form):
        return _utc(pd.to_datetime(text, format=form, errors="coerce", utc=True))
    from pyarrow import array, compute  # Many times as fast, for the formats that it knows.

    found = compute.strptime(array(text), form, "us", error_is_null=True)
    return pd.Series(found.to_numpy(zero_copy_only=False), text.index)


def _has_order(form: str, day_first: bool) -> bool:
    return not form.startswith("%m" if day_first else ("%d/%m", "%d-%m", "%d.%m"))


def _utc(times: pd.Series) -> pd.Series:
    return times.dt.tz_convert(None).dt.as_unit("us")


def _steps(times: pd.Series) -> Floats:
    return np.asarray(times.dropna().diff().dt.total_seconds().to_numpy()[1:])


def _direction(times: pd.Series) -> int:
    moves = np.sign((steps := _steps(times))[steps != 0])
    return int(np.sign(moves.mean())) if len(moves) > 1 and abs(moves.mean()) > 0.9 else 0


def stamps_in(name: str, column: pd.Series) -> pd.Series | None:
    """Numbers are timestamps only under such a name, and of the size that a computer's have."""
    if not is_numeric(column):
        if (found := as_times(column)) is None:
            return _without_year(column)
        return found[0].dt.tz_convert(None) if found[0].dt.tz else found[0]
    if not _CLOCK_NAME.search(plain(name).replace("_", " ")) or column.nunique() < 3:
        return None
    low, high = column.min(), column.max()
    if low >= 19_000_101 and high <= 21_001_231:
        return pd.to_datetime(column, format="%Y%m%d", errors="coerce")
    for least, most, unit, origin in _COUNTS:
        if least <= low and high <= min(most, 1.2 * low):
            return pd.to_datetime(column, unit=unit, origin=origin).dt.round("ms")
    return None


def _without_year(column: pd.Series) -> pd.Series | None:
    """Of dates like 05-Mar, each taken within half a year of the one before."""
    if not re.fullmatch(r"\d\d?-[A-Za-z]{3}", text_of(column.iloc[0]) if len(column) else ""):
        return None
    days = pd.to_datetime(column.astype("str") + "-2000", format="%d-%b-%Y", errors="coerce")
    if days.count() < 0.8 * len(days):
        return None
    unwrapped = np.unwrap(days.dt.day_of_year.ffill().bfill(), period=366)
    return pd.Series(pd.Timestamp(1999, 12, 31) + pd.to_timedelta(unwrapped, "D"), column.index)


def _times_of_day(name: str, table: pd.DataFrame) -> pd.Series | None:
    column = table[name]
    if not is_numeric(column):
        cells = column.head(20).dropna().map(lambda cell: text_of(cell).replace(".", ":", 2))
        if not len(cells) or not all((n := number_in(c)) and n.note == HOURS for c in cells):
            return None
        found = {c: number_in(text_of(c).replace(".", ":", 2)) for c in column.dropna().unique()}
        column = column.map({cell: n[0] for cell, n in found.items() if n}).astype(float)
    elif name not in table.attrs.get("hours", ()):
        return None
    return pd.to_timedelta(column, "h").dt.round("ms") if column.max() <= 24 else None


def clock_of(table: pd.DataFrame) -> Clock | None:
    """The timestamps that are in order or, failing that, the first."""
    columns = list(table.items())
    if isinstance(table.index, pd.DatetimeIndex):
        columns.insert(0, (table.index.name or "timestamp", table.index.to_series()))
    stamps = {n: times for n, own in columns if (times := stamps_in(n, own)) is not None}
    clocks = [Clock((name,), times, _direction(times)) for name, times in stamps.items()]
    others = table.select_dtypes(exclude="number").columns.union(table.attrs.get("hours", []))
    for name in (name for name in others if name in table and name not in stamps):
        if (hours := _times_of_day(name, table)) is None:
            continue
        for date in [clock for clock in clocks if clock.times.duplicated().any()]:
            times = date.times + hours.to_numpy()
            if (direction := _direction(times)) or plain(name) in ("time", "zeit", "uhrzeit"):
                clocks.insert(0, Clock((*date.columns, name), times, direction))
        if stamps or hours.nunique() <= 0.9 * len(hours):
            continue
        for sense in (1, -1):
            days = sense * (sense * hours.diff() < -pd.Timedelta(hours=12)).cumsum()
            times = pd.Timestamp(0) + hours + pd.to_timedelta(days, "D")
            # A time that starts at 0:00 is the time since the start, and an input.
            is_elapsed = sense > 0 and hours.iloc[0] <= pd.Timedelta(hours=1)
            if times.dropna()[::sense].is_monotonic_increasing and not is_elapsed:
                clocks.append(Clock((name,), times, sense))
    return next((clock for clock in clocks if clock.direction), clocks[0] if clocks else None)


def seconds_in(span: object, name: str) -> float:
    """Of text such as "30min" or "2h", or of a timedelta."""
    try:
        is_bare = re.fullmatch(r"[\d.]*[1-9][\d.]*", str(span).strip())
        seconds = np.nan if is_bare else pd.Timedelta(span).total_seconds()
    except ValueError, TypeError:
        seconds = np.nan
    if not seconds >= 0:
        raise ValueError(
            f"`{name}=` must be a time with its unit, such as 30min or 2h, not {span!r}."
        )
    return float(seconds)
