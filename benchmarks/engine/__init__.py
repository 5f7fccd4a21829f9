"""The engine beside its peers. Run `python -m benchmarks.engine --help`."""
