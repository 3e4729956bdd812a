"""Read and write images and masks, and prepare their pixels for a model. It needs no torch."""
