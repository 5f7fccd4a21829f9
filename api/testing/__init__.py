"""Helpers for testing flows, stages and duplexes."""
