"""What can go wrong on the web. Both errors have a `code`, a `message` and `retryable`."""

from frameweave.frames import CallError


class ProviderError(CallError):
    """A search failed. No hits is not a failure.

    `code` is `unauthorized`, `quota`, `rate_limited`, `bad_request`, `bad_reply`, `timeout` or
    `unavailable`.
    """


class PageError(CallError):
    """A page could not be read.

    `code` is `bad_url`, `blocked`, `not_found`, `http_error`, `too_many_redirects`, `too_large`,
    `unsupported_type`, `unreadable`, `timeout` or `unavailable`.
    """
