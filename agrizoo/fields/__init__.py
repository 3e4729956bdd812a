"""The field on the map: true areas, plots, polygons and prescriptions. It needs no torch."""
