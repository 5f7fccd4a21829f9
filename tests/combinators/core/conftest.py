from tests.clocks import both_libraries  # noqa: F401
