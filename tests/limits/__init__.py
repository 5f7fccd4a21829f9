"""Tests just past the limits in docs/limits.md that no test of their own area reaches."""
