"""The networks, a file for each. They know nothing of files or weights."""
