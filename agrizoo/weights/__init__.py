"""Networks with their weights: creating, adapting and saving."""
