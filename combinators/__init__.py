"""Flows, stages, duplexes and topology scans."""
