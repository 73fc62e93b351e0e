"""A small probabilistic programming language, and four ways to run inference on it."""
