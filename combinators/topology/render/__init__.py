"""The records of a scan, and their text, diagram and HTML forms.

Nothing here looks at a running graph.
"""
