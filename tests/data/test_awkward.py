"""Files as people save them: the clean file's answer, or a message that names the cause."""

import datetime
import gzip
import io
import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import shared, small_fit

import bestline
from bestline.api.fits import result_of
from bestline.data.observations import observe
from bestline.data.tables import read_table

X, Y = [1, 2, 3, 4, 5, 6, 8], [2.5, 3.25, 6.5, 8.75, 9.5, 12.25, 16.5]
SLOPE = np.polyfit(X, Y, 1)[0]
ROWS = "".join(f"{x},{y}\n" for x, y in zip(X, Y))
CLEAN, RUNS = "x,y\n" + ROWS, "run,x,y\n" + "".join(f"r{x},{x},{y}\n" for x, y in zip(X, Y))


@pytest.fixture
def read(tmp_path):
    def reading(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return observe(read_table(tmp_path / name, ["y", "x"], **options), "y", ["x"])

    return reading


def column(cells, delimiter=","):
    return f"x{delimiter}y\n" + "".join(f"{cell}{delimiter}{y}\n" for cell, y in zip(cells, Y))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (RUNS + "Total,29,59.25\n", "Row 9 was skipped as totals"),
        (CLEAN + "29,59.25\n", "Row 9 was skipped as totals"),
        (RUNS + "All runs,29,59.25\n", "Row 9 was skipped as totals"),
        (CLEAN + "TOTAL:,59.25\n", "Row 9 was skipped as totals"),
        (RUNS + "\nMean,4.14,8.46\nStd Dev,2.41,4.95\nn,7,7\n", "Rows 10, 11, 12 were skipped as totals"),
        (RUNS.replace("r4", "Subtotal,6,12.25\nr4") + "Subtotal,23,47\nGrand Total,29,59.25\n", "Rows 5, 10, 11 were"),
        (RUNS.replace("r4", "#r9,9,999\nr4"), "Row 5 was skipped as commented"),
        (CLEAN.replace("4,8", "#9,999\n# new lamp, reset\n4,8"), "Rows 5, 6 were skipped as commented"),
        (RUNS.replace("\nr", "\n#"), None),
        (RUNS.replace("r8", "max"), None),
        ("# made by logger, v2\n" + CLEAN, "Row 1 was skipped"),
        ("# " + CLEAN, None),
        ("# x y\n" + ROWS.replace(",", " "), None),
        ("Instrument,A7\nGain,5\n" + CLEAN, "Rows 1, 2 were skipped"),
        ("x,y\nm/s,1/s\n" + ROWS, "units (m/s, 1/s)"),
        (CLEAN.replace("4,8.75", "x,y\n4,8.75"), "repeats of the header"),
        (CLEAN + "\nSource: the logbook\n", "text below"),
        ("x,y,\n" + ROWS.replace("\n", ",ok\n"), "without a name"),
        ("  x     y \n" + "".join(f"{x:3} \t{y:6}\n" for x, y in zip(X, Y)), None),
        (CLEAN.replace(",", " ").replace(".", ","), None),
        ('"x" "y"\n' + "".join(f'"{k}" {x} {y}\n' for k, (x, y) in enumerate(zip(X, Y))), "row name"),
        (CLEAN.replace("\n", "\r"), None),
        (CLEAN.encode("utf-16"), None),
        (("°C;€\n" + CLEAN.replace(",", ";")).encode("cp1252"), "Windows-1252"),
        (column(f"{x}V" for x in X), "x is in V"),
        (column(f"{x} m/s" for x in X), "x is in m/s"),
        (column(f"{x}%" for x in X), "x is in %"),
        (column(f"${x}.00" for x in X), "x is in $"),
        (column(f"{x}:00" for x in X), "read as hours"),
        (column(f"{x}:00:00 AM" for x in X), "read as hours"),
        (column(f"0 days 0{x}:00:00" for x in X), "read as hours"),
        (column(f"{x - 1}h 60m" for x in X), "read as hours"),
    ],
)
def test_the_clean_table_comes_out_and_what_was_skipped_is_named(content, note, read):
    found = read(content)
    assert_allclose(np.c_[found.x, found.y], np.c_[X, Y], rtol=1e-15)
    said = [*found.notes, *found.warnings]
    assert note in " ".join(said) if note else not said
    is_under_the_header = bool(note and re.search("skipped as|Rows 5|units|repeats|below", note))
    assert [warning.code for warning in found.warnings] == ["rows-skipped"] * is_under_the_header


@pytest.mark.parametrize(
    "content",
    [
        RUNS + "Total,7,14\n",
        RUNS + "max,8,16.5\n",
        RUNS + "N,7,7\n",
        RUNS + "#b,9,18\n",
    ],
)
def test_a_row_in_doubt_is_kept_and_named(content, read):
    found = read(content)
    assert len(found) == 8 and found.warnings[0].code == "doubtful-rows" and "Row 9 was kept" in found.warnings[0]


@pytest.mark.parametrize("row", ["Total,1000,1000", "#b,9,180"])
def test_a_row_in_doubt_that_would_move_the_answer_is_refused_until_lines_picks_it(row, read):
    with pytest.raises(bestline.InputError, match=r"Row 9 .* may be data.*lines=\(1, 9\)"):
        read(f"{RUNS}{row}\n")
    assert len(read(f"{RUNS}{row}\n", lines=(1, 9))) == 8


def test_summaries_are_found_whatever_follows_them_and_under_each_group(read):
    found = read(RUNS + "Mean,4.14,8.46\nSD,2.41,4.95\nCV%,58.2,58.5\n", lines=(1, 11))
    assert [warning.split(" as ")[0] for warning in found.warnings[:2]] == [
        "Rows 9, 10 were skipped",
        "Row 11 was kept",
    ]
    found = read(RUNS.replace("r4", "Mean,2,4.083\nr4") + "Mean,5.75,11.75\n")
    assert list(found.y) == Y and "Rows 5, 10 were skipped" in found.warnings[0]


def test_labels_are_not_taken_for_units_or_durations(read, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\nblank,dead\n1,Y\n2,N\n3,Y\n")
    assert len(read_table(tmp_path / "t.csv", ["y", "x"])) == 4
    assert read(column(["P", "P", "A1"])).inputs[0].levels == ("A1", "P")


def test_a_total_of_money_is_skipped(read):
    found = read('run,x,y\na,1,$400.25\nb,2,$700.50\nc,4,"$1,300.00"\nTotal,7,"$2,400.75"\n')
    assert list(found.y) == [400.25, 700.5, 1300]


@pytest.mark.parametrize("name", ["σ", "CO₂", "µ", "温度", "é"])
def test_utf8_is_read_as_utf8(name, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN.replace("y", name), "utf-8")
    assert list(read_table(tmp_path / "t.csv")) == ["x", name]
    assert bestline.least_squares(tmp_path / "t.csv", f"{name} ~ x").coefficients["x"] == pytest.approx(SLOPE)


def test_lines_pick_a_table(read, tmp_path):
    content = 'a;b\n"two\nlines";2\n3;4\n\n' + CLEAN + '\nResults "\nx,y\n1,1\n'
    found = read(content, lines=(6, 13))
    assert list(found.y) == Y and list(found.rows.index) == list(range(7, 14)) and not found.warnings
    pd.DataFrame({"x": X, "y": Y}).to_excel(tmp_path / "t.xlsx", startrow=2, index=False)
    assert list(observe(read_table(tmp_path / "t.xlsx", lines=(3, 6)), "y").y) == Y[:3]
    for lines, message in [((0, 5), "counted from 1"), ((5, 2), "later"), ("1:5", "as in"), ((90, 99), "only 17")]:
        with pytest.raises(bestline.InputError, match=message):
            read(content, lines=lines)
    with pytest.raises(bestline.InputError, match="Only a text file"):
        bestline.least_squares({"x": X, "y": Y}, "y ~ x", lines=(1, 5))


def test_other_sections_are_named(read):
    below = read("well,z\n" + "1,2\n" * 600 + "\n[Results]\n" + CLEAN)
    assert list(below.y) == Y and "another table" in below.warnings[0]
    with pytest.raises(bestline.InputError, match=r"lines=\(1, 8\)"):
        read(RUNS + "\nFit,,\nslope,2,0.1\n")


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.mkdir("data")
        archive.writestr("__MACOSX/._a.csv", "\0")
        archive.writestr("data/a.csv", CLEAN)
    assert list(observe(read_table(path), "y").y) == Y
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(bestline.InputError, match=r"a\.csv.*b\.csv"):
        read_table(path)


def test_durations_with_fractions_or_past_a_day(read):
    assert read(column(["PT0.5H", "PT1H30M", "P1DT1.5M", "P2D"])).x.ravel().tolist() == [0.5, 1.5, 24.025, 48]
    cells = [datetime.time(21), datetime.datetime(1900, 1, 1, 3), datetime.datetime(1900, 3, 1)]
    assert observe(read_table({"x": cells, "y": Y[:3]}), "y").x.ravel().tolist() == [21, 27, 61 * 24]


def test_dates_go_back_to_their_zone():
    oslo = pd.date_range("2024-10-26 10:00", periods=2, freq="D", tz="Europe/Oslo")
    for cells, expected in [
        (oslo, ["2024-10-26 10:00:00+02:00", "2024-10-27 10:00:00+01:00"]),
        (oslo.astype(str)[::-1], ["2024-10-27 11:00:00+02:00", "2024-10-26 10:00:00+02:00"]),
        (
            ["2024-01-01 10:00 UTC-03:30", "2024-01-02 10:00Z"],
            ["2024-01-01 10:00:00-03:30", "2024-01-02 06:30:00-03:30"],
        ),
        (oslo.tz_localize(None), ["2024-10-26 10:00:00", "2024-10-27 10:00:00"]),
    ]:
        found = observe(read_table({"x": cells, "y": [1, 2]}), "y")
        assert list(map(str, found.inputs[0].as_dates(found.x.ravel()))) == expected


def test_a_saved_fit_keeps_the_zone(tmp_path):
    data = {"x": pd.date_range("2024-01-01", periods=7, tz="Asia/Tokyo"), "y": Y}
    small_fit(data, "weight-prior", method="optimize").save(tmp_path / "fit.nc")
    assert result_of(bestline.load(tmp_path / "fit.nc")).observations.inputs[0].zone == "Asia/Tokyo"


BIG = [150, 900, 1050, 2500, 3000, 12_345, 20_000]


@pytest.mark.parametrize(
    ("content", "cell", "mark"),
    [
        (column((f"{x:,}" for x in BIG), ";"), "'1,050' in row 4", ","),
        (column((f"{x:,}".replace(",", ".") for x in BIG), "\t"), "'1.050' in row 4", "."),
        (column(f'"{x:,}"' for x in BIG), "'1,050' in row 4", ","),
        (column(f"{x:,}" for x in BIG), "Row 4 .* 1,050", ","),
    ],
)
def test_thousands_are_named_and_an_option_settles_them(content, cell, mark, read):
    with pytest.raises(bestline.InputError, match=f"{cell}.*thousands="):
        read(content)
    assert read(content, thousands=mark).x.ravel().tolist() == BIG


def test_marks_that_leave_no_doubt_are_read(read):
    for cells, delimiter, expected in [
        ([f"{x:,.1f}" for x in BIG], ";", BIG),
        ([f"{x:,}".replace(",", "\u202f") for x in BIG], ";", BIG),
        ([f"{x / 1000:.3f}" for x in BIG[2:]], ",", np.divide(BIG[2:], 1000)),
        (["1.125", "2", "3.375"], ",", [1.125, 2, 3.375]),
    ]:
        assert_allclose(read(column(cells, delimiter)).x.ravel(), expected)
    assert read(column(["150", "1.050"]), thousands="none").x.ravel().tolist() == [150, 1.05]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(["0:00", "55:00", "1:00:00"]), "'55:00' in row 3 .* minutes and seconds"),
        (column(["1:10", "1:20", "1:40"]), "'1:10' in row 2 which may be a dilution"),
        (column(["1:2", "1:10", "1:100"]), "'1:2' in row 2 which may be a dilution"),
        (column(["wt", "0", "mut"]), r"'wt' in row 2 .* C\(x\)"),
        (CLEAN + "\nResults\nslope,2\n", r"Line 10 .* 'Results'.* lines=\(1, 8\)"),
        (column(["5V", "7V", "500mV"]), "'500mV' in row 4 beside values in V"),
        (column(["23:40", "23:50", "00:00", "00:10"]), "'00:00' in row 4 .* midnight"),
        (column(["2024-03-01 01:00 +02:00", "2024-03-01 05:00"]), "row 3 with no time zone"),
        ("x y z\n1 2 3\n2 5\n3 4 5\n", "Row 3 .* fewer cells"),
        ("x,y\n" + ROWS.replace(".", ","), "Row 2 .* more cells"),
        (b"\x00\x01\x02\xff" * 9, "is not text"),
    ],
)
def test_what_is_ambiguous_is_named(content, message, read):
    with pytest.raises(bestline.InputError, match=message):
        read(content)


def test_times_mean_what_they_say(read):
    for zone in ("UTC+02:00", "GMT+2", "+0200"):
        found = read(column(["1970-01-02 00:00 UTC", f"1970-01-02 14:00 {zone}"]))
        assert found.x.ravel().tolist() == [1, 1.5]
    for years in (["1999-00", "2007-08", "2008-09"], ["1999/2000", "2007/2008", "2008/2009"]):
        assert read(column(years)).x.ravel().tolist() == [1999, 2007, 2008]
    months = read(column(["2007-08", "2007-09"]))
    assert months.read_rows({"x": ["2007-08"]})["x"].item() == months.x[0] == 13726
    assert read(column(["1:00", "1:15", "1:30"])).x.ravel().tolist() == [1, 1.25, 1.5]
    assert read(column(["1:15", "1:30", "2:30"])).x.ravel().tolist() == [1.25, 1.5, 2.5]
    assert read(column(["1970Q1", "1970-Q2"])).x.ravel().tolist() == [0, 90]
    assert read(column(["1a", "2b", "1a"])).inputs[0].levels == ("1a", "2b")
    with pytest.raises(bestline.InputError, match="in mV here, but in V"):
        read(column(["1V", "2V"])).read_rows({"x": ["5mV"]})


def test_compressed_files_and_standard_input(read, monkeypatch):
    assert list(read(gzip.compress(CLEAN.encode()), "table.csv.gz").y) == Y
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert list(observe(read_table("-"), "y").y) == Y


def test_workbooks_with_several_sheets(tmp_path):
    path, frame = tmp_path / "book.xlsx", pd.DataFrame({"x": X, "y": Y})

    def slope(**options):
        return bestline.least_squares(path, "y ~ x", **options).coefficients["x"]

    for state in ("hidden", "visible"):
        with pd.ExcelWriter(path) as book:
            frame.assign(x=[datetime.time(x) for x in X]).to_excel(book, sheet_name="new", index=False)
            frame.eval("y = -y").to_excel(book, sheet_name="old", index=False)
            book.sheets["old"].sheet_state, book.sheets["new"]["E3"] = state, 2
        assert slope(sheet="new" if state == "visible" else None) == pytest.approx(np.polyfit(X, Y, 1)[0])
        assert slope(sheet="old") < 0
    for options, message in [({}, "several sheets.*sheet="), ({"sheet": "olde"}, "Did you mean 'old'")]:
        with pytest.raises(bestline.InputError, match=message):
            slope(**options)


def test_parquet_whose_index_repeats_a_column(tmp_path):
    pd.DataFrame({"x": X, "y": Y}).set_index("x", drop=False).to_parquet(tmp_path / "table.parquet")
    assert observe(read_table(tmp_path / "table.parquet"), "y").x.ravel().tolist() == X


@pytest.mark.parametrize(
    ("names", "slope"),
    [
        ("totals-row.csv mean-and-sd-rows.csv commented-row.csv volts.csv spaces.txt aligned.dat", 1),
        ("numpy-header.csv keys-above.csv comment-with-comma.csv unnamed-notes.csv clean.csv.gz", 1),
        ("windows-1252.csv utf-16.txt units-row.csv percent.csv note-beside.xlsx", 1),
        ("utc-plus-two.csv plus-two.csv", 24),
        ("r-row-names.tsv", 1 / 3),
        ("durations.xlsx", 1 / 2),
    ],
)
def test_the_reference_files(names, slope):
    def found(name):
        return bestline.least_squares(shared(f"awkward/{name}"), "y ~ x").coefficients["x"]

    assert_allclose([found(name) for name in names.split()], slope * found("clean.csv"))


@pytest.mark.parametrize(
    ("name", "formula", "options", "slope"),
    [
        ("top-standard.csv", "y ~ x", {}, 0.01),
        ("sigma.csv", "σ ~ x", {}, 2),
        ("iso-hours.csv", "y ~ x", {}, 2),
        ("past-a-day.xlsx", "od ~ Time", {}, 0.01),
        ("two-missing-codes.csv", "co2 ~ year", {"na_values": -99.99}, 1.5),
        ("missing-code-in-x.csv", "y ~ x", {"na_values": [-9999]}, 2),
        ("section-below.txt", "A1 ~ Time", {"lines": (3, 15)}, 0.05),
        ("section-far-down.txt", "CT ~ log10(Quantity)", {}, -3.4),
    ],
)
def test_the_reference_files_with_answers_of_their_own(name, formula, options, slope):
    found = bestline.least_squares(shared(f"awkward/{name}"), formula, **options)
    assert found.coefficients.iloc[1] == pytest.approx(slope, rel=0.02)


def test_full_width_digits_are_numbers():
    assert list(bestline.least_squares({"x": ["１", "2", "－３．５"], "y": [2, 4, -7]}, "y ~ 0 + x").coefficients) == [
        pytest.approx(2)
    ]
