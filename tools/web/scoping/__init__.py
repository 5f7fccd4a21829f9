"""From a question to sourced context: planning, gathering, caching and packs.

It reaches the network only through `providers` and `pages`.
"""
