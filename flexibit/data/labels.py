"""Columns of labels as people save them, spelt one way and numbered.

The chapter *Bring your own data* shows the labels that are found in a table.
"""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .schema import Factor, as_label, tidy_text

# A column with more different fractions than this holds measurements. Shoe sizes have fewer.
MAX_FRACTIONS = 20
# So does a short one with more than this, if most of its rows have a fraction of their own.
MAX_LONE_FRACTIONS = 6


def is_temporal(column: pd.Series | pd.Index) -> bool:
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def tidy(column: pd.Series) -> pd.Series:
    """Spaces around text carry no meaning, and a cell of nothing else is blank."""
    column = column.reset_index(drop=True)
    if column.dtype.kind in "biuf" or is_temporal(column):
        return column
    distinct: Any
    try:
        codes, distinct = pd.factorize(column)
    except TypeError, NotImplementedError:  # lists cannot be hashed, but their tuples can
        hashable = np.fromiter(map(as_label, column), object)
        codes, distinct = pd.factorize(hashable)
    tidied = [*map(_tidy_cell, distinct.tolist()), None]  # the code of a blank is -1
    cells = np.fromiter(tidied, object)[codes]
    return pd.Series(cells, dtype=object, name=column.name)


def _tidy_cell(value: Any) -> Any:
    if isinstance(value, str):
        return tidy_text(value) or None
    return value


def numbers(column: Any) -> np.ndarray:
    """``[R]``: NaN for all else. A duration is no number: its unit depends on how it is stored."""
    if is_temporal(column):
        return np.full(column.shape, np.nan)
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def encode(codes: np.ndarray, distinct: Any) -> tuple[np.ndarray, list[Any]]:
    """Sort a factorised column's values, so that the order of rows cannot matter.

    Returns:
        Each row's index into the sorted values, ``[R]``, with -1 for a blank; and those values.
    """
    values: list[Any] = list(map(as_label, distinct.tolist()))
    # One blank cell makes pandas read a column of integers as floats, so 1.0 is 1.
    if all(value.is_integer() for value in values if isinstance(value, float)):
        values = [int(value) if isinstance(value, float) else value for value in values]
    order = sorted(range(len(values)), key=lambda i: _sort_key(values[i]))
    ranks = np.append(np.argsort(order), -1)
    return ranks[codes], [values[i] for i in order]


def _sort_key(value: Any) -> tuple[int, str, Any]:
    """Numbers come first, then other values type by type, and then tuples."""
    if isinstance(value, Real):
        return 0, "", value
    if isinstance(value, tuple):
        return 2, "", tuple(map(_sort_key, value))
    return 1, type(value).__name__, value


def learn(factor: Factor, column: pd.Series, dtype: Any) -> tuple[Factor, np.ndarray]:
    """The factor with this column's labels, and its tokens, ``[R]``.

    ``dtype`` is the one that the user gave it. A categorical one vouches for the labels.
    """
    is_declared = isinstance(dtype, pd.CategoricalDtype)
    codes, distinct = column.factorize()
    if not is_declared:
        _refuse_measurements(factor.name, distinct, rows=column.count())
    Factor.check_size(factor.name, len(distinct))
    codes, values = encode(codes, distinct)
    labels = tuple(storable(factor.name, value) for value in values)
    if not is_declared:
        check_distinct(factor.name, labels)
    tokens = np.where(codes < 0, np.nan, codes)
    return Factor(factor.name, factor.role, labels), tokens


def _refuse_measurements(name: str, distinct: Any, rows: int) -> None:
    """As labels, 15.1 and 15.2 would be no more alike than 15.1 and 90."""
    values = numbers(distinct)
    fractions = values[np.floor(values) < values]
    most = np.clip(rows // 2, MAX_LONE_FRACTIONS, MAX_FRACTIONS)
    if len(fractions) > most:
        raise ValueError(
            f"Column {name!r} has {len(distinct):,} different values such as {fractions[0]:g}, "
            f"which look like measurements. Pass continuous={name!r}; or if they really are "
            f"labels, give them a categorical dtype, as with df[{name!r}].astype('category')."
        )


def decode(labels: Sequence[Hashable], tokens: np.ndarray) -> pd.Series:
    """The label of each token, with a blank for NaN."""
    lookup = pd.Series(list(labels))
    if lookup.dtype.kind in "ib" and np.isnan(tokens).any():
        lookup = lookup.convert_dtypes()  # a blank must not turn integers into floats
    return lookup.reindex(tokens).reset_index(drop=True)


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
        text = str(label)
        if loosely:
            text = normalize("NFKC", text).casefold().removesuffix(".")
        twin = seen.setdefault(text, label)
        if twin is not label:
            raise ValueError(
                f"Column {name!r} has both {twin!r} and {label!r}. Spell them one way, or if they "
                f"really differ, declare them with df[{name!r}].astype('category')."
            )
