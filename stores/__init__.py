"""Search stores, filters, ingest and memory."""
