"""Columns of labels as people save them, spelt one way and numbered."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .schema import as_label, tidy_text


def tidy(column: pd.Series) -> pd.Series:
    """Spaces around text carry no meaning, and a cell of nothing else is blank."""
    column = column.reset_index(drop=True)
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    values: Any
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists cannot be hashed, but their tuples can
        codes, values = pd.factorize(np.fromiter(map(as_label, column), object))
    cleaned = [(tidy_text(value) or None) if isinstance(value, str) else value for value in values]
    return pd.Series(np.fromiter([*cleaned, None], object)[codes], dtype=object, name=column.name)


def numbers(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def encode(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Codes (-1 for a blank) and values, sorted so that the order of rows cannot matter."""
    codes, found = pd.factorize(column)
    values: list[Any] = [as_label(value) for value in found.tolist()]
    # One blank cell makes pandas read a column of integers as floats, so 1.0 is 1.
    if all(value.is_integer() for value in values if isinstance(value, float)):
        values = [int(value) if isinstance(value, float) else value for value in values]
    order = sorted(range(len(values)), key=lambda i: _sort_key(values[i]))
    return np.append(np.argsort(order), -1)[codes], [values[i] for i in order]


def decode(values: Sequence[Hashable], codes: np.ndarray) -> pd.Series:
    known = pd.Series(list(values))
    if known.dtype.kind in "ib" and (codes < 0).any():
        known = known.convert_dtypes()  # a blank must not turn integers into floats
    return known.reindex(codes).reset_index(drop=True)


def storable(name: str, value: Any) -> Hashable:
    """A label that a model's file can hold. Intervals, dates and the like become their text."""
    if isinstance(value, tuple):
        return tuple(storable(name, part) for part in value)
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError(f"Column {name!r} has {value!r}, which cannot be a label")
    return value if isinstance(value, str | int | float) else str(value)


def check_distinct(name: str, labels: Sequence[Hashable], ignore_case: bool = True) -> None:
    """Refuse two labels that are probably one, such as 'open' and 'OPEN', or 1 and '1'."""
    seen: dict[str, Hashable] = {}
    for label in labels:
        text = str(label).casefold() if ignore_case else str(label)
        if (other := seen.setdefault(text, label)) is not label:
            raise ValueError(
                f"Column {name!r} has both {other!r} and {label!r}. Spell them one way, or if they "
                f"really differ, declare them with df[{name!r}].astype('category')."
            )


def _sort_key(value: Any) -> tuple[int, str, Any]:
    if isinstance(value, tuple):
        return 2, "", tuple(map(_sort_key, value))
    return (0, "", value) if isinstance(value, Real) else (1, type(value).__name__, value)
