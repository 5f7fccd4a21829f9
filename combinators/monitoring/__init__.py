"""Ways to get a scan: before a run, on a timer, or from another process.

What a scan contains is worked out in `topology`.
"""
