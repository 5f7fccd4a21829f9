"""Stages and helpers that understand turns and chat messages.

A stage that treats all frames alike belongs in `stages`.
"""
