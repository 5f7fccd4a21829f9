"""A whole host under random faults. Run `python -m benchmarks.soak --help`."""
