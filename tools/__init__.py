"""Tool definitions and the router that serves them."""
