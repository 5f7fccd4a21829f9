"""Agent turns, streamed tokens and conversations on one core, beside three agent frameworks."""
