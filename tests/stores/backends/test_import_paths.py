from importlib import import_module

import pytest

CONDITIONS = "Where AllOf AnyOf Not Keys Terms EVERYTHING NOTHING all_of"
ROWS = "DocumentRows BranchRow PassageRow TITLE_REPEATS embedding_text"
VECTORS = "Space Vector check_space"
PROTOCOLS = """Backend Snapshot PassageReader TreeReader MemoryBackend State Scored Totals Posting
    Unembedded Fingerprint Hit TreeNode"""
NAMES = {
    "backend": f"{PROTOCOLS} {CONDITIONS} {ROWS} {VECTORS}",
    "memory_backend": "MemoryBackend StoredRecord SWEEP term_weight",
    "where": CONDITIONS,
    "rows": ROWS,
    "vectors": VECTORS,
}


@pytest.mark.parametrize("path", NAMES)
def test_a_backend_finds_what_it_imports(path):
    module = import_module(f"frameweave.stores.{path}")
    assert [name for name in NAMES[path].split() if not hasattr(module, name)] == []
