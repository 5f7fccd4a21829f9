from frameweave.stores.model.lru import LruCache


def test_the_least_recently_used_entry_is_evicted():
    cache = LruCache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_an_oversized_value_removes_only_its_own_key():
    cache = LruCache(10)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.put("a", 3, 11)
    cache.put("c", 4, 6)
    assert [cache.get(key) for key in "abc"] == [None, 2, 4]
