import json

import pytest


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("prescribe m.tif --class 1 --rate 100 --cell 3 --cell=2 --unit L/ha --out a.shp", "--cell"),
        ("predict threshold.exg a.tif --plots a.gpkg --plots b.gpkg --polygons --polygons --out out", "--plots"),
        ("plots --corners 0,0 -1,0 --corners -1,1 0,1 --rows 1 --columns 1 --out a.shp", "--corners"),
        ("train scoutnet data --out a --out b", "--out"),
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(command, option, cli):
    done = cli(*command.split(), "--json")
    assert done.exit_code == 2 and f"{option} is given 2 times" in done.stderr
    assert option in json.loads(done.stdout)["error"]


def test_an_argument_of_the_architecture_is_refused_twice(cli):
    done = cli("train", "srcnn", "data", "--out", "a", "--arg", "scale=2", "--arg", "scale=4")
    assert done.exit_code == 2 and "--arg scale is given twice" in done.stderr
