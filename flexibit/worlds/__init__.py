"""Worlds: where trajectories come from, and where rollouts act."""
