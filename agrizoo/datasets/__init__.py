"""Finding labelled datasets in their common layouts, and reading their labels. This package does not import torch."""
