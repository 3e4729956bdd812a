"""Score a model on labelled data. It needs no torch."""
