"""Questions about a trajectory, and the ways to answer them."""

from .query import Query, gather, queries_from, satisfied

__all__ = ["Query", "gather", "queries_from", "satisfied"]
