"""The errors of searching and of reading pages. Both have `code`, `message` and `retryable`."""

from frameweave.frames import CallError


class ProviderError(CallError):
    """A search failed. A search that finds nothing does not raise this.

    `code` is `unauthorized`, `quota`, `rate_limited`, `bad_request`, `bad_reply`, `timeout` or
    `unavailable`. An error that a service sends with the status 200 is an error too.
    """


class PageError(CallError):
    """A page could not be read.

    `code` is `bad_url`, `blocked`, `not_found`, `http_error`, `too_many_redirects`, `too_large`,
    `unsupported_type`, `unreadable`, `timeout` or `unavailable`.
    """
