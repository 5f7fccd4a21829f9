from frameweave.combinators import Backoff
from frameweave.combinators.runtime.backoff import pause_after


def test_pauses_grow_to_the_limit_however_many_tries_there_are():
    policy = Backoff(delay=1, max_delay=5, jitter=0)
    assert [pause_after(policy, attempt) for attempt in (1, 2, 3, 4, 10_000)] == [1, 2, 4, 5, 5]
    assert pause_after(Backoff(delay=0), 10_000) == 0


def test_jitter_only_shortens_a_pause():
    pauses = {pause_after(Backoff(delay=1, jitter=0.25), 1) for _ in range(100)}
    assert 0.75 <= min(pauses) < max(pauses) <= 1
