"""A small probabilistic programming language, and four ways to run inference on it.

It imports only the standard library, so it can be read alone, and it runs in the book's pages.
Start with ``choices.py``, then read any one method, and then ``inference.py``.
"""
