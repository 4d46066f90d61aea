import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose

import bestline
from bestline.basics import limits
from bestline.data import reading
from bestline.data.observations import observe
from bestline.data.structure import Structure
from bestline.data.tables import read_table

CLEAN = "flow rate,y\n0.5,1.25\n1.5,2.5\n2.25,2.75\n4,6.125\n"
FRAME = pd.DataFrame({"flow rate": [0.5, 1.5, 2.25, 4], "y": [1.25, 2.5, 2.75, 6.125]})


def read(source, inputs=("flow rate",), **options):
    return observe(read_table(source, ["y", *inputs]), "y", inputs, **options)


def assert_is_the_clean_table(source):
    found = read(source)
    assert_allclose(np.c_[found.x, found.y], FRAME, rtol=0)
    assert not found.warnings


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("flow rate,y", " Flów_Rate , Y"),
        CLEAN.replace("\n", "\n\n,\n"),
        "Pump test\n\n" + CLEAN,
        "Pump test,\n,\n" + CLEAN,
        FRAME.to_csv(),
        FRAME.set_axis(pd.MultiIndex.from_arrays([list("aabb"), range(4)])).to_csv(),
        FRAME.assign(tags="a;b|c").to_csv(index=False),
    ],
)
def test_files_as_people_save_them(text, file):
    assert_is_the_clean_table(file(text))


def test_other_formats(tmp_path):
    FRAME.set_index("flow rate").to_parquet(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.xlsx") as workbook:
        FRAME.to_excel(workbook, index=False, startrow=2)
        workbook.book.active["A1"] = "Pump test"
    for source in (
        tmp_path / "table.parquet",
        tmp_path / "table.xlsx",
        polars.from_pandas(FRAME),
        FRAME.to_dict("list"),
    ):
        assert_is_the_clean_table(source)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("flow rate,y\n1,2\n", "Too few rows: 1"),
        (CLEAN.replace("1.5,", "oops,"), "'oops' in row 3"),
        (CLEAN.replace("1.5,", "inf,"), "'inf' in row 3"),
        (CLEAN.replace("1.5,", "1,5,"), "Row 3 .* more cells"),
        (CLEAN.replace("flow rate", "flow rat"), "Did you mean 'flow rat'"),
        (CLEAN.split("\n", 1)[1], "numbers, not names"),
        ("flow rate,y,y\n1,2,3\n2,3,4\n", "distinct names"),
        ('flow rate,y\n"1,234",1\n"2,500",2\n', "decimals or thousands"),
        ("flow rate;y\n1.234;1,5\n2.500;2\n", "decimals or thousands"),
        ("flow rate,y\n01/02/2024,1\n03/02/2024,2\n", "either way round"),
        ("flow rate,y\n15-Jan-20,1\n16-Jan-20,2\n", "no century"),
        ("flow rate,y\n31/12/65,1\n30/12/85,2\n", "no century"),
        ("flow rate,y\n(5),1\n(7),2\n", "plain numbers"),
        ("flow rate,y\n1,1\n1,2\n", "constant"),
        ("flow rate,y\n1,a\n2,b\n", "must hold numbers"),
    ],
)
def test_bad_tables_name_the_cause(text, message, file):
    with pytest.raises(bestline.InputError, match=message):
        read(file(text))


def test_unreadable_files(tmp_path):
    (tmp_path / "broken.xlsx").write_text("not a workbook")
    for path, message in [
        (tmp_path / "none.csv", "No such"),
        (tmp_path / "broken.xlsx", "Cannot read"),
    ]:
        with pytest.raises(bestline.InputError, match=message):
            read(path)


def test_rows_with_empty_cells_are_counted(file):
    found = read(file("flow rate,y,note\n1,2,\n,3,a\n3,NA,b\n4,5,c\n5,7,d\n"))
    assert list(found.y) == [2, 5, 7]
    assert found.warnings[0].startswith("2 of 5 rows were left out")


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d %b %Y", None])
def test_dates_give_slopes_per_day(style):
    days = pd.date_range("2024-01-03", periods=6, freq="7D")
    data = {"when": days.strftime(style) if style else days, "y": 14.0 * np.arange(6)}
    assert bestline.least_squares(data, "y ~ when").coefficients["when"] == pytest.approx(2)


def test_numbers_can_be_named_as_categories():
    data = {"batch": [10, 2, 10, 2], "y": [5, 1, 7, 3]}
    found = bestline.least_squares(data, "y ~ batch", categorical=["batch"]).coefficients
    assert found.to_dict() == pytest.approx({"Intercept": 2, "batch[T.10]": 4})


def test_too_many_categories_are_refused():
    names = [f"part {letter}{other}" for letter in "abcdefghijklmno" for other in "abcdefghijklmno"]
    with pytest.raises(bestline.InputError, match="for these rows: 225, and the limit is 112"):
        read({"flow rate": names, "y": range(len(names))})
    names = [f"part {k}" for k in range(limits.LEVELS + 1)] * 2
    with pytest.raises(bestline.InputError, match=f"limit is {limits.LEVELS:,}"):
        read({"flow rate": names, "y": range(len(names))})


def test_look_alike_categories_merge():
    found = read({"site": ["café", "cafe\u0301", " café", "North", "north."], "y": range(5)}, ["site"])
    assert found.inputs[0].levels == ("North", "café") and "'north.' as 'North'" in found.notes[0]


@pytest.mark.parametrize("labels", [("no", "yes"), ("N", "Y"), ("negative", "positive"), ("fail", "pass")])
def test_the_order_of_a_polars_enum_does_not_make_no_the_success(labels):
    def success(order):
        frame = polars.DataFrame({"x": [1, 2, 3], "y": polars.Series([*order, order[0]], dtype=polars.Enum(order))})
        return reading.read(read_table(frame), "y", structure=Structure(None)).success

    assert success(labels) == success(labels[::-1]) == labels[1]
    assert success(["small", "big"]) == "big"


def test_months_are_dates_and_other_words_are_not():
    for months in (
        ["2020-01", "2020-02"],
        ["Jan 2020", "February 2020"],
        pd.period_range("2020-01", periods=2, freq="M"),
    ):
        assert read({"t": months, "y": [1, 2]}, ["t"]).x.ravel().tolist() == [18262, 18293]
    assert read({"t": ["Market 2020", "NA"], "y": [1, 2]}, ["t"]).inputs[0].levels == ("Market 2020", "NA")
    assert read({"t": ["1", "NA", "2"], "y": [1, 2, 3]}, ["t"], categorical=["t"]).inputs[0].levels == ("1", "2")
