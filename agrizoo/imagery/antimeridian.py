"""Keep shapes in degrees from going round the world where they cross longitude 180."""

import numpy as np
import shapely

from agrizoo.imagery.image import Array

MARGIN = 5
"""A shape crosses longitude 180 if it has points on both sides, and all are within this many degrees of it."""


def unwrapped(geometries: Array, near: float | None = None) -> Array:
    """Let each shape that crosses longitude 180 run on past it. With `near`, move each by whole turns towards that."""
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    longitudes = points[:, 0]

    def has_any(where: Array) -> Array:
        return np.bincount(owners[where], minlength=len(geometries)) > 0

    west, _, east, _ = shapely.bounds(geometries).T
    crosses = (west < 0) & (east > 0) & ~has_any(np.abs(longitudes) < 180 - MARGIN) & has_any(np.abs(longitudes) != 180)
    longitudes[crosses[owners] & (longitudes < 0)] += 360
    if near is not None:
        longitudes += 360 * np.round((near - np.where(crosses, 180, (west + east) / 2)[owners]) / 360)
    return shapely.set_coordinates(geometries.copy(), points)


def as_multipolygons_if_cut(polygons: Array) -> Array:
    """Give each polygon that runs on past 180 degrees a part on each side, as GeoJSON and KML require."""
    crossing, result = runs_past_180(polygons), polygons.copy()
    if crossing.any():
        parts, owners = cut(polygons[crossing])
        order = np.argsort(owners, kind="stable")
        result[crossing] = shapely.multipolygons(parts[order], indices=owners[order])
    return result


def runs_past_180(geometries: Array) -> Array:
    return np.asarray((np.abs(shapely.bounds(geometries)[:, ::2]) > 180).any(1))


def cut(polygons: Array) -> tuple[Array, Array]:
    """Cut polygons that run on past 180 degrees. Return the parts, and the index of each part's polygon."""
    parts, owners = [], []
    for turn in (0, -360, 360):
        pieces = shapely.intersection(shapely.make_valid(polygons), shapely.box(turn - 180, -90, turn + 180, 90))
        pieces, indices = shapely.get_parts(pieces, return_index=True)
        is_area = shapely.area(pieces) > 0
        parts.append(shapely.transform(pieces[is_area], lambda points, turn=turn: points - (turn, 0)))
        owners.append(indices[is_area])
    return np.concatenate(parts), np.concatenate(owners)
