"""Reading and writing images and masks, and preparing their pixels. No torch."""
