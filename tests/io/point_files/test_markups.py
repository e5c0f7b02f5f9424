"""3D Slicer's point lists and markups, and tables with tabs."""

import csv
import json

import numpy as np
import pytest
from helpers import assert_close, move
from point_files import MOTION, TO_LPS, VERTICES, made, read_fcsv, transform_file, write_fcsv

import warpcli


@pytest.mark.parametrize("system", ["0", "1", "RAS", "LPS"])
def test_a_point_list_changes_in_nothing_but_its_positions(system, tmp_path):
    write_fcsv(before := tmp_path / "a.fcsv", system)
    warpcli.points(before, transform_file(tmp_path), after := tmp_path / "b.fcsv", strict=True)
    assert_close(read_fcsv(after), move(MOTION, VERTICES))
    for old, new in zip(*(path.read_bytes().splitlines(True) for path in (before, after)), strict=True):
        assert old == new if old.startswith(b"#") else old.split(b",", 4)[::4] == new.split(b",", 4)[::4]


def test_a_point_that_was_never_placed_stays_so(tmp_path):
    (path := tmp_path / "a.fcsv").write_text("# CoordinateSystem = RAS\na,,,,0\nb,1,2,3,0\n")
    result = warpcli.points(path, "translate:1,1,1", tmp_path / "b.fcsv")
    assert result.output.read_text() == "# CoordinateSystem = RAS\na,,,,0\nb,2,3,4,0\n"
    assert "a.fcsv, line 2" in result.warnings[0]


@pytest.mark.parametrize("lps", [False, True])
def test_a_point_list_can_become_a_table_in_its_own_system(lps, tmp_path):
    warpcli.points(made(tmp_path, "a.fcsv"), transform_file(tmp_path), tmp_path / "b.csv", lps=lps)
    rows = list(csv.DictReader((tmp_path / "b.csv").read_text(encoding="utf-8").splitlines()))
    assert_close(
        np.array([[row[axis] for axis in "xyz"] for row in rows], float), move(MOTION, VERTICES) * TO_LPS
    )
    assert rows[1]["label"] == 'é, "1"'


def test_a_doubtful_coordinate_system_is_refused(refused, tmp_path):
    write_fcsv(tmp_path / "a.fcsv", "2")
    refused("points a.fcsv b.fcsv -t translate:1,2,3", "CoordinateSystem '2'")
    write_fcsv(tmp_path / "a.fcsv", "RAS")
    refused("points a.fcsv b.fcsv -t translate:1,2,3 --lps", "--lps contradicts")
    (tmp_path / "a.fcsv").write_text("# columns = label,x,y,z\na,1,2,3\n")
    refused("points a.fcsv b.fcsv -t translate:1,2,3", "does not say whether it is in RAS or LPS")


def test_a_part_of_a_position_is_refused(refused, tmp_path):
    (tmp_path / "a.fcsv").write_text("# CoordinateSystem = RAS\nname,x,y,z\na,1,2,3\nb,1,,3\n")
    refused("points a.fcsv b.fcsv -t translate:1,2,3", "line 4 has only a part of a position")


def test_markups_change_in_nothing_but_their_positions(tmp_path):
    warpcli.points(made(tmp_path, "a.mrk.json"), transform_file(tmp_path), tmp_path / "b.mrk.json")
    before, after = (json.loads((tmp_path / f"{name}.mrk.json").read_bytes()) for name in "ab")
    for markup in (*before["markups"], *after["markups"]):
        for point in markup["controlPoints"]:
            point["position"] = len(point["position"])
    assert before == after


def test_markups_on_a_picture_follow_a_2d_chain(tmp_path):
    markups = {"markups": [{"type": "Fiducial", "controlPoints": [{"position": [10, 20, 0]}]}]}
    (path := tmp_path / "a.mrk.json").write_text(json.dumps(markups))
    assert warpcli.points(path, "translate:3,4", source=np.zeros((40, 60))).data.tolist() == [[13, 24, 0]]


@pytest.mark.parametrize("kind", ["ROI", "Plane"])
def test_markups_that_are_more_than_points_are_refused(kind, refused, tmp_path):
    path = made(tmp_path, "a.mrk.json")
    path.write_text(path.read_text().replace("Curve", kind))
    refused("points a.mrk.json b.mrk.json -t translate:1,2,3", f"markup 2 is of type {kind}")


def test_the_extension_picks_tabs_and_their_missing_number(tmp_path):
    (path := tmp_path / "a.tsv").write_text(
        "name\tx\ty\tz\tsize, mm\na, b\t1\t2\t3\tn/a\nECG\tn/a\tn/a\tn/a\t4\n"
    )
    for name, expected in {
        "b.tsv": "name\tx\ty\tz\tsize, mm\na, b\t2\t3\t4\tn/a\nECG\tn/a\tn/a\tn/a\t4\n",
        "b.csv": 'name,x,y,z,"size, mm"\n"a, b",2,3,4,n/a\nECG,nan,nan,nan,4\n',
    }.items():
        assert warpcli.points(path, "translate:1,1,1", tmp_path / name).output.read_text() == expected
    described = warpcli.info(path).details["files"][0]
    assert (described["kind"], described["points"], described["to"]) == ("table of points", 2, [1, 2, 3])


def test_samples_go_to_a_table_with_tabs(tmp_path):
    image = np.array([[1.0, np.nan]])
    result = warpcli.sample(image, [[0, 0], [1, 0]], output=tmp_path / "a.tsv", interp="nearest")
    assert result.output.read_text() == "x\ty\tvalue\n0.0\t0.0\t1.0\n1.0\t0.0\tn/a\n"


@pytest.mark.parametrize("schema", [{}, {"@schema": "https://example.org/markups-schema-v1.0.0.json#"}])
def test_markups_in_a_plain_json_are_known_by_their_start(schema, tmp_path):
    markup = {"coordinateSystem": "RAS", "controlPoints": [{"position": [1, 2, 3]}]}
    (tmp_path / "a.json").write_text(json.dumps(schema | {"markups": [markup]}, indent=4))
    warpcli.points(tmp_path / "a.json", transform_file(tmp_path), output=tmp_path / "b.json")
    (moved,) = json.loads((tmp_path / "b.json").read_text())["markups"][0]["controlPoints"]
    assert_close(np.array([moved["position"]]), move(MOTION, np.array([[1.0, 2, 3]])))
