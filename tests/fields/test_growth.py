import json

import numpy as np
import pytest
from geodata import painted, table, write_polygons, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st

import agrizoo
from agrizoo.errors import AgrizooError
from agrizoo.fields.ramps import fit_ramps

DAYS = np.array([0, 20, 30, 40, 50, 70, 90.0])


def ramp(days, start, end, plateau):
    return plateau * np.clip((days - start) / (end - start), 0, 1)


@pytest.fixture
def grow(tmp_path):
    def run(*texts, **options):
        paths = [tmp_path / f"table{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        return agrizoo.measure_growth(paths, tmp_path / "out", **options)

    return run


def long_table(**plots):
    lines = (f"{name},{day},{value}" for name, values in plots.items() for day, value in zip(DAYS, values, strict=True))
    return "\n".join(["Plot,DAP,Canopy", *lines])


@settings(max_examples=25)
@given(st.integers(0, 9999))
def test_no_ramp_on_a_fine_grid_fits_better(seed):
    random = np.random.default_rng(seed)
    values = ramp(DAYS, random.uniform(15, 27), random.uniform(45, 65), 90) + random.uniform(-3, 3, len(DAYS))
    found = fit_ramps(DAYS[None], values[None])
    starts, ends = np.mgrid[0:35:0.25, 36:90:0.25].reshape(2, -1, 1)
    shapes = ramp(DAYS, starts, ends, 1)
    errors = (values**2).sum() - (shapes @ values) ** 2 / (shapes**2).sum(1)
    error = ((ramp(DAYS, found.emergence, found.full_canopy, found.plateau) - values) ** 2).sum()
    assert error <= errors.min() + 1e-6 and found.rmse == pytest.approx(np.sqrt(error / len(DAYS)))


def test_only_what_the_flights_determine_is_given(grow, tmp_path):
    whole, dying, growing, sudden, late = grow(
        long_table(
            whole=ramp(DAYS, 25, 55, 90),
            dying=[*ramp(DAYS[:-1], 25, 55, 90), 30],
            growing=ramp(DAYS, 25, 150, 90),
            sudden=[0, 0, 0, 50, 100, 100, 100],
            late=["NA", "", *ramp(DAYS[2:], 25, 55, 90)],
        )
    )
    for row in (whole, dying, late):
        assert [row["emergence_day"], row["full_canopy_day"], row["plateau"]] == pytest.approx([25, 55, 90])
    assert [whole[key] for key in ("auc", "half_day", "maximum_day")] == pytest.approx(
        [75 + 300 + 600 + 1650 + 1800, 40, 70]
    )
    assert growing["emergence_day"] == pytest.approx(25) and growing["full_canopy_day"] is growing["plateau"] is None
    assert sudden["emergence_day"] is None and sudden["half_day"] == 40
    assert late["auc"] is None and late["flights"] == 5
    assert len(table(tmp_path / "out/curves.csv")) == 33
    assert (tmp_path / "out/growth.html").read_text("utf-8").count("<circle") == 33


def test_the_tables_of_predict_are_joined_by_the_dates_in_their_names(cli, tmp_path):
    plots = write_polygons(tmp_path / "a.gpkg", [(0, 0, 20, 100), (20, 0, 40, 100)], gid=["=a", "007"], date=["x", "x"])
    for name, rows in {"2026-06-01": 20, "20260611": 60, "2026_07_01": 80, "2026-07-21": 80}.items():
        write_raster(tmp_path / f"in/soy {name}.tif", painted(np.indices((100, 40))[0] < rows))
    agrizoo.predict("threshold.exg", tmp_path / "in", tmp_path / "out", plots=plots, engine="torch")
    done = cli("growth", tmp_path / "out/plots.csv", "--out", tmp_path / "out", "--planted", "2026-05-12", "--json")
    first = json.loads(done.stdout)["results"][0]
    assert [first["emergence_day"], first["full_canopy_day"], first["auc"]] == pytest.approx([15, 35, 3400])
    assert first["emergence_date"] == "2026-05-27" and "valid_percent" not in first
    assert [row["gid"] for row in table(tmp_path / "out/growth.csv")] == ["'=a", "007"]


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["Trial 1;;\nplot;date;cover\n7;14.06.2026;10,5 %\n7;24.06.2026;20,5 %\n;;"], {}),
        (["plot,Date,cover\n7,6/24/2026 0:00,20.5\n7,6/14/2026 0:00,10.5"], {}),
        (["plot,gli\n007,10.5", "GLI,Plot\n20.5,7"], {"dates": ["2026-06-14", "2026-06-24"], "trait": "gli"}),
        (["plot,dap,cover\n7,4,10.5", "plot,date,cover\n7,20260624,20.5"], {"planted": "2026-06-10"}),
        (["plot,dap,cover,valid_percent\n7,0,3,20\n7,0,10.5,100\n7,10,20.5,100\n7,10,,"], {}),
    ],
)
def test_tables_as_people_save_them(texts, options, grow):
    [row] = grow(*texts, **options)
    assert row["auc"] == pytest.approx(155)


def test_two_trials_may_use_the_same_plot_numbers(grow):
    rows = grow("trial,plot,dap,cover\na,1,0,0\na,1,10,10\nb,1,0,0\nb,1,40,10")
    assert [(row["trial"], row["auc"]) for row in rows] == [("a", 50), ("b", 200)]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("plot,date,cover\n1,01/06/2026,1\n1,08/06/2026,2", {}, "either number could be the month"),
        ("plot;dap;cover\n1;1;1,234\n1;2;2", {}, "decimal comma"),
        ("plot,dap,cover\n1,1,dead\n1,2,2", {}, "'dead' is not a number"),
        ("plot,dap,cover\n1,1,1\n1,1,2", {}, "both 1 and 2 for day 1"),
        ("plot,cover\n1,1", {}, "Give --date"),
        ("plot,dap,cover\n1,1,1\n2,2,1", {}, "on two days"),
        ("plot,dap,ndvi\n1,1,1", {}, "--trait"),
        ("plot,date,cover\n1,2026-06-01,1\n1,2026-06-09,2", {"planted": "2027-05-01"}, "not before"),
    ],
)
def test_an_ambiguous_table_is_refused(text, options, message, grow, tmp_path):
    with pytest.raises(AgrizooError, match=message):
        grow(text, **options)
    assert not (tmp_path / "out").exists()
