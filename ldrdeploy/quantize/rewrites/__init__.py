"""Rewrites of a float graph that keep its function and make it round better."""
