"""Runs a network on a batch, with torch or OpenVINO behind one small interface."""
