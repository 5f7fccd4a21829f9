"""One reader a format. Each is imported when a file of its kind is first met."""
