import time

from bestline.basics.progress import step, working


def test_the_clock_goes_by_the_innermost_step(capsys):
    with working("Preparing", True):
        with step("Compiling"):
            time.sleep(1.5)
        time.sleep(1.5)
    shown = capsys.readouterr().err
    assert 0 < shown.index("Compiling") < shown.index("Preparing")
