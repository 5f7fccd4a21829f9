"""Against the real services. Opt in with `pytest -m live tests/web` and a service's variable."""

import os

import pytest

from frameweave.tools.web import PROVIDERS, WebOptions, WebScoper

pytestmark = pytest.mark.live

VARIABLES = {
    "tavily": "TAVILY_API_KEY",
    "brave": "BRAVE_API_KEY",
    "searxng": "SEARXNG_URL",
    "wikipedia": "WIKIPEDIA_URL",
}


@pytest.mark.parametrize(("name", "variable"), VARIABLES.items())
async def test_a_real_search(name, variable):
    if not (value := os.environ.get(variable)):
        pytest.skip(f"set {variable}")
    provider = PROVIDERS[name](base_url=value if variable.endswith("_URL") else None)
    async with WebScoper(provider, defaults=WebOptions(max_queries=1, fetch_pages=True)) as scoper:
        result = await scoper.search("Log4Shell CVE-2021-44228")
    assert result.error is None
    assert any("log4" in finding.text.lower() for finding in result.context.findings)
    assert result.context.meta.evidence_count > 0
