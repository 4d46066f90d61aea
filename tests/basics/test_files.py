"""A write replaces only a file of its own kind, keeps its permissions, and leaves nothing behind."""

import os
import stat
import subprocess
import sys

import pytest
import xarray as xr
from support import ROOT, curve

import bestline
from bestline import cli
from bestline.basics.files import REPORT, SAVED_FIT, require_replaceable, write_whole

FIT = SAVED_FIT.start + SAVED_FIT.marks[0]


def test_no_other_kind_of_file_is_replaced(fitted, tmp_path):
    fit = fitted("polynomial")
    curve().to_csv(tmp_path / "data.csv")
    xr.Dataset({"y": ("row", [1.0])}).to_netcdf(tmp_path / "trace.nc", engine="h5netcdf")
    (tmp_path / "page.html").write_text("<!doctype html><p>Notes on bestline</p>")
    (tmp_path / "link.nc").symlink_to(tmp_path / "data.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        for write in (fit.save, fit.project("y ~ x").report):
            with pytest.raises(bestline.InputError, match=f"{path.name} exists and is not"):
                write(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_fit_of_any_release_may_be_replaced_but_not_by_a_report():
    for path in (ROOT / "tests" / "fixtures").glob("*.nc"):
        assert SAVED_FIT.matches(path) and not REPORT.matches(path)


def test_the_command_refuses_before_it_samples(tmp_path, capsys):
    curve().to_csv(tmp_path / "report.html", index=False)
    assert cli.main(["fit", str(tmp_path / "report.html"), "y ~ x", "--out", str(tmp_path)]) == 2
    printed = capsys.readouterr()
    assert "not a bestline report" in printed.err and not printed.out and not (tmp_path / "fit.nc").exists()


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_the_mode_is_kept_and_a_link_is_written_through(mode, tmp_path):
    (path := tmp_path / "fit.nc").touch()
    path.chmod(mode)
    (link := tmp_path / "latest.nc").symlink_to(path)
    write_whole(link, FIT, SAVED_FIT)
    assert link.is_symlink() and path.read_bytes() == FIT and stat.S_IMODE(path.stat().st_mode) == mode


def test_a_read_only_file_and_a_pipe_are_left_alone(tmp_path):
    write_whole(path := tmp_path / "fit.nc", FIT, SAVED_FIT)
    path.chmod(0o444)
    os.mkfifo(pipe := tmp_path / "pipe")
    for each, reason in [(path, "read-only"), (pipe, "no ordinary file"), (tmp_path, "a folder")]:
        with pytest.raises(bestline.InputError, match=reason):
            require_replaceable(each, SAVED_FIT)


def test_what_a_killed_write_leaves_is_private_and_goes_with_the_next(tmp_path):
    write_whole(path := tmp_path / "fit.nc", FIT, SAVED_FIT)
    killed = (
        "import os, sys; from bestline.basics.files import *; os.fsync = lambda _: os._exit(9);"
        "write_whole(sys.argv[1], b'new', SAVED_FIT)"
    )
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", killed, path]).returncode == 9
    (left,) = set(tmp_path.iterdir()) - {path}
    assert stat.S_IMODE(left.stat().st_mode) == 0o600 and path.read_bytes() == FIT
    write_whole(path, FIT, SAVED_FIT)
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_in_progress_is_not_swept_away(tmp_path, monkeypatch):
    def write_another(descriptor):
        monkeypatch.undo()
        write_whole(tmp_path / "other.nc", FIT, SAVED_FIT)

    monkeypatch.setattr(os, "fsync", write_another)
    write_whole(tmp_path / "fit.nc", FIT, SAVED_FIT)
    assert {path.name for path in tmp_path.iterdir()} == {"fit.nc", "other.nc"}
