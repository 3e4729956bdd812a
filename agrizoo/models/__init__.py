"""The networks, one in each module. They do not read files or load weights."""
