import pandas as pd
import pytest

import bestline
from bestline.basics.runner import repeat


def make_task():
    # Local, so that workers get it by value.
    def task(rng):
        value = rng.random()
        if value > 0.8:
            raise ValueError("too large")
        return {"value": value}

    return task


def run(task=None, count=20, **options):
    return repeat(task or make_task(), count, **{"name": "test", "seed": 3, "workers": 1, "progress": False, **options})


def test_failures_are_kept_and_shown(capsys):
    table = run(progress=True)
    assert len(table) == 20 and 0 < table["error"].count() == table["value"].isna().sum()
    assert f"{table['error'].count()} of 20 repetitions failed" in capsys.readouterr().err


def test_results_do_not_depend_on_the_workers():
    pd.testing.assert_frame_equal(run(workers=2), run())


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        pd.testing.assert_frame_equal(run(scheduler=cluster.scheduler_address), run())


def test_a_killed_run_resumes(tmp_path):
    path, calls, task = tmp_path / "run.jsonl", [], make_task()

    def dying(rng):
        calls.append(1)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return task(rng)

    with pytest.raises(KeyboardInterrupt):
        run(dying, checkpoint=path)
    path.write_text(path.read_text() + '{"repetition": 7, "val')
    pd.testing.assert_frame_equal(run(dying, checkpoint=path), run())
    assert len(calls) == 21
    with pytest.raises(bestline.InputError, match="other data or settings"):
        run(checkpoint=path, seed=4)


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("one line, no end")
    with pytest.raises(bestline.InputError):
        run(checkpoint=path)
    assert path.read_text() == "one line, no end"


@pytest.mark.slow
def test_on_dask_the_task_is_sent_once_and_a_killed_worker_is_one_failure():
    import dask
    from distributed import LocalCluster

    sent = []

    class Fatal:
        def __reduce__(self):
            sent.append(1)
            return Fatal, ()

        def __call__(self, rng):
            import os

            return {"value": value} if (value := rng.random()) != deadly else os._exit(1)

    deadly = run(lambda rng: {"value": rng.random()}, 30)["value"][4]
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with dask.config.set({"distributed.scheduler.allowed-failures": 1}), LocalCluster(**options) as cluster:
        table = run(Fatal(), 30, scheduler=cluster.scheduler_address)
    assert "KilledWorker" in table.loc[4, "error"] and table["value"].count() > 25 and len(sent) < 10
