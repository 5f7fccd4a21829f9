"""What a model call costs, by the list prices in genai-prices. Needs the `prices` extra."""

from contextlib import suppress
from functools import cache

from frameweave.combinators import Duplex
from frameweave.combinators.runtime.accounts import Price
from frameweave.frames import Completion
from frameweave.frames.errors import needs_extra


@cache
def list_prices() -> Price:
    """Load the price list, which takes a moment. Raises `MissingExtraError` without the extra."""
    with needs_extra("prices"):
        import genai_prices
        from genai_prices.data_snapshot import get_snapshot

    get_snapshot()

    def price(model: Duplex, completion: Completion) -> float | None:
        used = completion.usage
        usage = genai_prices.Usage(
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cache_read_tokens=used.cached_tokens,
            cache_write_tokens=used.cache_write_tokens,
        )
        name = completion.model or getattr(model, "model", "")
        # Hosts charge differently for one model. A proxy's address says nothing, so its maker's
        # price is the next best.
        for url in dict.fromkeys((getattr(model, "base_url", None), None)):
            with suppress(LookupError):
                return float(genai_prices.calc_price(usage, name, provider_api_url=url).total_price)
        return None

    return price
