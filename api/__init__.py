"""A stream-processing runtime for AI agent hosts."""
