"""Tables whose header is not their first line, and cells that must come back as they were."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import rows_of

import warpcli
from warpcli import InputError, WarpWarning

ABOVE = [
    "Landmarks of the second scan\n",
    "Landmarks,,\n,,\n",
    "Scan 2; drawn by A, checked by B\n\nunits,mm\n",
    '"An open quote\n',
    '"Columns: id, x, y, sub, input"\n',
    "# study: slides, second round\n# exported today\n",
    "# x,y,sub,input\n",
    "\ufeffsep=,\r\n",
    "sep=,\n# a comment\nA title\n",
]

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def shifted(text):
    Path("in.csv").write_bytes(text.encode())
    warpcli.points("in.csv", "translate:3,-2", "out.csv")
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("above", ABOVE)
def test_points_start_at_the_row_that_names_x_and_y(above):
    assert shifted(f"{above}id,X,y\n#7,1.5,2\n") == [["id", "X", "y"], ["#7", "4.5", "0"]]


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nx;y\r\n1,5;2\r\n",
        '"sep=;";\nx;y\n1,5;2\n',
        "sep=|\nx|y\n1.5|2\n",
        "sep=\t\nx\ty\n1.5\t2\n",
        "Nuclei, left side\nx;y\n1,5;2\n",
        "# x,y\n1.5,2\n",
    ],
)
def test_the_delimiter_is_the_stated_one_or_the_headers(text):
    assert shifted(text) == [["x", "y"], ["4.5", "0"]]


@pytest.mark.parametrize("first", ["#", "two\nlines"])
def test_a_header_may_look_like_a_comment_or_a_title(first):
    assert shifted(f'"{first}",x,y\n1,1.5,2\n') == [[first, "x", "y"], ["1", "4.5", "0"]]


@pytest.mark.parametrize("cell", ["a\rb", "a\r\nb", "a\nb", "\r", "a\u2028b\x0c"])
def test_a_line_break_in_a_quoted_cell_keeps_its_bytes(cell):
    assert shifted(f'x,y,note\r\n0,0,"{cell}"\r\n')[1:] == [["3", "-2", cell]]


@pytest.mark.parametrize("word", ["n/a", "N/A", "#N/A", "NULL", "<NA>"])
def test_a_missing_number_is_no_position(word):
    with pytest.warns(WarpWarning, match="1 of 2 points had no position.*line 4"):
        rows = shifted(f"Title\nx,y,note\n0,0,{word}\n{word},{word},b\n")
    assert rows[1:] == [["3", "-2", word], ["nan", "nan", "b"]]


def test_a_comment_that_names_other_millimetres_draws_a_warning():
    Path("in.csv").write_text("# CoordinateSystem = LPS\nx,y,z\n1,2,3\n")
    with pytest.warns(WarpWarning, match="says LPS.*add --lps"):
        warpcli.points("in.csv", "translate:1,0,0")
    assert not warpcli.points("in.csv", "translate:1,0,0", lps=True).warnings


def test_voxels_may_have_a_title():
    Path("in.csv").write_text("Voxels\nbatch,x,y,z\n0,1,2,3\n")
    warpcli.upsample_voxels("in.csv", "out.csv", kernel_size=1, range=8)
    assert rows_of(Path("out.csv"))[1:] == [["0", "2", "4", "6"]]


@pytest.mark.parametrize("above", ABOVE)
@pytest.mark.parametrize("table", ["sub\n07\n12\n", "site,Sub\nsouth,07\nnorth,12\n", "#,sub\n1,07\n2,12\n"])
def test_each_row_below_the_header_is_a_job(above, table):
    for sub in ("07", "12"):
        np.save(f"{sub}.npy", np.zeros((2, 2)))
    Path("t.csv").write_text(above + table, encoding="utf-8")
    Path("m.csv").write_text(above + "input\n07.npy\n12.npy\n", encoding="utf-8")
    Path("p.yaml").write_text(
        'version: 1\nsteps:\n  a: {foreach: t.csv, input: "{sub}.npy", output: "out/{sub}.npy"}\n'
    )
    for result in (
        warpcli.batch("{sub}.npy", "flip:x", foreach="t.csv", out_dir="out", dry_run=True),
        warpcli.batch(None, "flip:x", manifest="m.csv", out_dir="out", dry_run=True),
        warpcli.run("p.yaml", dry_run=True),
    ):
        assert [Path(job["input"]).name for job in result.details["jobs"]] == ["07.npy", "12.npy"]


def test_only_a_sep_line_is_an_empty_table():
    with pytest.raises(InputError, match="is empty"):
        shifted("sep=;\n")
