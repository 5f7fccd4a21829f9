"""What readers produce, whatever the format: outlines, rows and fields.

Also the pure functions that turn those into sections, passages and facts.
"""
