"""Run a model on images, and write the results. It needs torch only through an engine."""
