from tests.stores.library import store  # noqa: F401
