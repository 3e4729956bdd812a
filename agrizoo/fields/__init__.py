"""Measure fields on the ground: areas, plots, polygons and prescription maps. It needs no torch."""
