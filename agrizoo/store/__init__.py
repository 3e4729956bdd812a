"""From names to files: released weights, model folders, checksums, cards and the cache. No torch."""
