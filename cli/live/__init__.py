"""The page that `frameweave scan --attach SOCKET --web` serves.

It is drawn here, with the static HTML scan's own parts. Its script only fetches and patches it.
"""
