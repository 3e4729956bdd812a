"""Model names, folders, cards and the Hugging Face Hub. This package does not import torch."""
