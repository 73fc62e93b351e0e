"""Columns of labels as people save them, spelt one way and numbered."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .schema import Factor, as_label, tidy_text


def is_temporal(column: pd.Series | pd.Index) -> bool:
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def tidy(column: pd.Series) -> pd.Series:
    """Spaces around text carry no meaning, and a cell of nothing else is blank."""
    column = column.reset_index(drop=True)
    if column.dtype.kind in "biuf" or is_temporal(column):
        return column
    values: Any
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists cannot be hashed, but their tuples can
        codes, values = pd.factorize(np.fromiter(map(as_label, column), object))
    cleaned = [(tidy_text(v) or None) if isinstance(v, str) else v for v in values.tolist()]
    return pd.Series(np.fromiter([*cleaned, None], object)[codes], dtype=object, name=column.name)


def numbers(column: pd.Series) -> np.ndarray:
    """NaN for all else. A duration is no number: its unit would depend on how it was stored."""
    if is_temporal(column):
        return np.full(len(column), np.nan)
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def encode(codes: np.ndarray, found: Any) -> tuple[np.ndarray, list[Any]]:
    """A factorised column (-1 for a blank), sorted so that the order of rows cannot matter."""
    values: list[Any] = [as_label(value) for value in found.tolist()]
    # One blank cell makes pandas read a column of integers as floats, so 1.0 is 1.
    if all(value.is_integer() for value in values if isinstance(value, float)):
        values = [int(value) if isinstance(value, float) else value for value in values]
    order = sorted(range(len(values)), key=lambda i: _sort_key(values[i]))
    return np.append(np.argsort(order), -1)[codes], [values[i] for i in order]


def learn(factor: Factor, column: pd.Series, dtype: Any) -> tuple[Factor, np.ndarray]:
    """The factor with this column's labels, and its tokens. Declared ones may differ in case."""
    codes, distinct = column.factorize()
    Factor.check_size(factor.name, len(distinct))
    codes, values = encode(codes, distinct)
    found = tuple(storable(factor.name, value) for value in values)
    if not isinstance(dtype, pd.CategoricalDtype):
        check_distinct(factor.name, found)
    return Factor(factor.name, factor.role, found), np.where(codes < 0, np.nan, codes)


def decode(values: Sequence[Hashable], codes: np.ndarray) -> pd.Series:
    known = pd.Series(list(values))
    if known.dtype.kind in "ib" and np.isnan(codes).any():
        known = known.convert_dtypes()  # a blank must not turn integers into floats
    return known.reindex(codes).reset_index(drop=True)


def storable(name: str, value: Any) -> Hashable:
    """A label that a model's file can hold. Intervals, dates and the like become their text."""
    if isinstance(value, tuple):
        return tuple(storable(name, part) for part in value)
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError(f"Column {name!r} has {value!r}, which cannot be a label")
    return value if isinstance(value, str | int | float) else str(value)


def check_distinct(name: str, labels: Sequence[Hashable], loosely: bool = True) -> None:
    """Refuse two labels that are probably one, such as 1 and '1', or loosely 'open' and 'OPEN.'."""
    seen: dict[str, Hashable] = {}
    for label in labels:
        text = normalize("NFKC", str(label)).casefold().removesuffix(".") if loosely else str(label)
        if (other := seen.setdefault(text, label)) is not label:
            raise ValueError(
                f"Column {name!r} has both {other!r} and {label!r}. Spell them one way, or if they "
                f"really differ, declare them with df[{name!r}].astype('category')."
            )


def _sort_key(value: Any) -> tuple[int, str, Any]:
    if isinstance(value, tuple):
        return 2, "", tuple(map(_sort_key, value))
    return (0, "", value) if isinstance(value, Real) else (1, type(value).__name__, value)
