"""Tables of points as spreadsheets and people write them, read and written through `points`."""

import numpy as np
import pytest
from helpers import rows_of

import warpcli
from warpcli import WarpWarning


@pytest.fixture
def shift_table(cli, tmp_path):
    """Move a table by (3, -2) on the command line; return the run, and the rows if any were written."""

    def run(content):
        source, output = tmp_path / "in.csv", tmp_path / "out.csv"
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = cli("points", source, output, "-t", "translate:3,-2")
        return done, rows_of(output) if output.exists() else None

    return run


@pytest.mark.parametrize(
    "content",
    [
        "x,y,id\n1.5,2,007\n",
        "\ufeffx,y,id\r\n1.5,2,007\r\n\r\n,,\r\n",
        "\n\nx,y,id\r1.5,2,007",
        "x;y;id\n1,5;2;007\n",
        "x;y;id\n1.5;2;007\n",
        "x\ty\tid\n15e-1\t+2\t007\n",
        '"x","y","id"\n"1.5","2","007"\n',
        "x, y, id\n1.5 , 2, 007\n",
        "x,y,id\n1.5,2,007,\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(shift_table, content):
    assert shift_table(content)[1] == [["x", "y", "id"], ["4.5", "0", "007"]]


def test_other_cells_and_the_order_of_columns_are_kept(shift_table):
    _, rows = shift_table(',Y,note,X\nNA,\u22121,"a, ""b""\nGröße",1\n1e3,0, 0.10 ,0\n')
    assert rows == [["", "Y", "note", "X"], ["NA", "-3", 'a, "b"\nGröße', "4"], ["1e3", "-2", " 0.10 ", "3"]]


def test_a_row_with_no_position_stays_in_its_place(shift_table):
    done, rows = shift_table("id,x,y\na,1,2\n\nb,,\nc,NA,1\nd,nan,nan\n")
    assert rows[1:] == [["a", "4", "0"], *([name, "nan", "nan"] for name in "bcd")]
    assert "3 of 4 points had no position" in done.stderr
    assert "line 4" in done.stderr


def test_a_table_with_no_rows_gives_its_header(shift_table):
    assert shift_table("x,y,id\n")[1] == [["x", "y", "id"]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no column named x"),
        ("My landmarks\nx,y\n1,2,3\n", "line 3 has 3 cells"),
        ("x,y,X\n1,2,3\n", "2 columns named x"),
        ("x,y\n1,5,2,25\n", "line 2 has 4 cells"),
        ("id,x,y,score\n1,2,3\n", "line 2 has 3 cells"),
        ('x,y,note\n1,2,"a\nb"\n\n3,4 mm,c\n5,6,d\n', "line 5: y is '4 mm'"),
        ('x,y\n"1,234",2\n', "line 2: x is '1,234'"),
        ("x;y\n1,5;2\n3;1.234\n", "line 3: y is '1.234'"),
        ("x,y\n1_0,2\n", "line 2: x is '1_0'"),
        ('x,y,note\n1,2,"open\n3,4,b\n', "line 2 cannot be read"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
        ("x,y\n1,2\n\0\0\0", "line 3 has a NUL byte"),
        pytest.param("x,y\r\n" + "1,2\r\n" * 20000 + "3,\0", "line 20002 has a NUL byte", id="late NUL"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(shift_table, content, words):
    done, rows = shift_table(content)
    assert (done.exit_code, rows) == (2, None)
    assert "in.csv" in done.stderr
    assert words in done.stderr


@pytest.mark.slow
def test_a_damaged_table_gives_points_or_a_refusal(rng, tmp_path, cli):
    valid = np.frombuffer(b'name,x,y\n"a, b",1.5,2\nc,-3,4e1\n', np.uint8)
    statuses = set()
    for _ in range(150):
        damaged = valid.copy()
        damaged[rng.integers(len(valid), size=2)] = rng.choice(list(b',;"\n\r\t .-e9x\0\xff'), 2)
        (tmp_path / "in.csv").write_bytes(damaged.tobytes())
        done = cli("points", tmp_path / "in.csv", tmp_path / "out.csv", "-t", "translate:1,2", "--overwrite")
        assert done.exit_code == 0 or "in.csv" in done.stderr
        statuses.add(done.exit_code)
    assert statuses == {0, 2}


def test_arrays_and_tables_convert_both_ways(tmp_path):
    np.save(tmp_path / "in.npy", np.array([[1, 2, 3]], ">i2"))
    warpcli.points(tmp_path / "in.npy", "translate:0.5,0,1", tmp_path / "mid.CSV")
    assert rows_of(tmp_path / "mid.CSV") == [["x", "y", "z"], ["1.5", "2", "4"]]
    warpcli.points(tmp_path / "mid.CSV", "translate:1,0,0", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[2.5, 2, 4]]


def test_columns_that_an_array_cannot_hold_draw_a_warning(sample_data, tmp_path):
    with pytest.warns(WarpWarning, match="only the positions"):
        warpcli.points(sample_data / "landmarks.csv", "translate:1,2,3", tmp_path / "out.npy")


@pytest.mark.parametrize(("above", "noted"), [("My landmarks\n# by Ann\n", True), ("sep=,\n\n,\n", False)])
def test_lines_above_the_header_are_not_dropped_in_silence(cli, tmp_path, above, noted):
    (tmp_path / "in.csv").write_text(above + "x,y\n1,2\n")
    np.save(tmp_path / "in.npy", np.ones((4, 4)))
    for command, *before in (["points", "-t", "translate:1,1"], ["sample", tmp_path / "in.npy"]):
        run = cli(command, *before, tmp_path / "in.csv", tmp_path / f"{command}.csv", "--strict")
        assert (run.exit_code, "[left-out]" in run.stderr, "'My landmarks'" in run.stderr) == (
            0,
            noted,
            noted,
        )
