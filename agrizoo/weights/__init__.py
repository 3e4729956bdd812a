"""Creating, loading, adapting and saving networks with their weights."""
