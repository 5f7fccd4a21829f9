import json

import pytest

from frameweave.stores.http.errors import ServerError


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def gemini_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}]
    return [error("You exceeded your current quota.", code=429, details=details)]


OVERFLOWS = {
    "openai": error("Your input exceeds the context window of this model."),
    "azure": error("Too long.", code="context_length_exceeded"),
    "claude": error("prompt is too long: 213462 tokens > 200000 maximum"),
    "claude, with the answer": error("input length and `max_tokens` exceed context limit"),
    "gemini": [error("The input token count (9000) exceeds the maximum number of tokens allowed")],
    "groq": error("Please reduce the length of the messages or completion."),
    "mistral": {"message": "Prompt too large for model with 32768 maximum context length"},
    "openrouter": error("Provider returned error", metadata={"raw": "prompt is too long"}),
    "vllm": error("The prompt (length 9) is longer than the maximum model length of 8."),
    "xai": {"error": "This model's maximum prompt length is 131072"},
}
SPENT = {
    "openai": error("Spent.", code="credit_balance_exhausted"),
    "openai project": error("Spent.", code="project_spend_limit_exceeded"),
    "claude": error("Spent.", details={"error_code": "enforced_spend_limit_reached"}),
    "gemini": gemini_quota("GenerateRequestsPerDayPerProjectPerModel"),
    "groq": error("Rate limit reached on tokens per day (TPD)", code="rate_limit_exceeded"),
    "openrouter": error("Rate limit exceeded: free-models-per-day"),
}


@pytest.mark.parametrize("body", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_in_each_servers_words(body):
    assert ServerError(json.dumps(body), 400).code == "context_overflow"


@pytest.mark.parametrize("body", SPENT.values(), ids=SPENT)
def test_a_spent_quota_is_not_retryable(body):
    assert not ServerError(json.dumps(body), 429).retryable


@pytest.mark.parametrize(
    "body",
    [
        gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"),
        error("Too many tokens a minute. Wait, or reduce the length of the messages."),
    ],
)
def test_throttling_is_neither(body):
    failure = ServerError(json.dumps(body), 429)
    assert (failure.code, failure.retryable) == ("model_error", True)


def test_an_error_in_a_list_is_unwrapped():
    failure = ServerError(json.dumps([error("Why.", code=400)]), 400)
    assert failure.message == "the server answered 400 (400): Why."
