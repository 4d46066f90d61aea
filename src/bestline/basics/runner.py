"""Run many seeded repetitions: in parallel, resumably, and counting the ones that fail."""

import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from bestline.basics.errors import InputError, require_integer
from bestline.basics.threads import single_blas_thread

type Task = Callable[[np.random.Generator], dict[str, Any]]


@single_blas_thread
def _attempt(task: Task, name: str, seed: int, repetition: int) -> dict[str, Any]:
    # The stream depends on the repetition alone, not on the worker or on how many there are.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), repetition])
    try:
        record = {"error": None, **task(rng)}
    except Exception as error:
        record = {"error": f"{type(error).__name__}: {error}"}
    # Through JSON always, so that fresh and resumed results are alike.
    return json.loads(json.dumps({"repetition": repetition, **record}, default=lambda value: value.tolist()))


def _finished(path: Path, identity: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """The records of an earlier run. A kill can leave half a last line, which is cut off."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    lines = text[: text.rfind("\n") + 1].splitlines()
    if not text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(identity) + "\n", encoding="utf-8")
        return {}
    if lines[:1] != [json.dumps(identity)]:
        raise InputError(f"{path} holds a run with other data or settings. Delete it, or choose another path.")
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return {record["repetition"]: record for record in map(json.loads, lines[1:])}


def _on_dask(address: str, task: Task, name: str, seed: int, repetitions: list[int]) -> Iterator[dict[str, Any]]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise InputError("A scheduler needs Dask. Install bestline with its dask extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        # The task holds a whole fit, so it is sent once. As part of the graph, it is sent again if a worker dies.
        shared = client.submit(_the_same, task, pure=False)
        futures = {client.submit(_attempt, shared, name, seed, r, pure=False): r for r in repetitions}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except KilledWorker:
                yield {"repetition": futures[future], "error": "KilledWorker: its worker died, as for lack of memory."}


def _the_same(task: Task) -> Task:
    return task


def repeat(
    task: Task,
    count: int,
    *,
    name: str,
    seed: int,
    settings: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """A row per repetition: what `task` returned, or its `error`.

    Runs with one `name` and `seed` see the same random streams. A `checkpoint` is resumed only under
    the same name, seed and `settings`.
    """
    require_integer("The number of repetitions", count, 1, 1_000_000)
    jobs = -1 if workers is None else require_integer("workers", workers, 1, 4096)
    with ExitStack() as stack:
        records = {}
        log = None
        if checkpoint is not None:
            try:
                records = _finished(Path(checkpoint), {"name": name, "seed": seed, "settings": settings})
                log = stack.enter_context(open(checkpoint, "a", encoding="utf-8"))
            except (OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
                raise InputError(f"Cannot use {checkpoint} as a checkpoint: {error}.") from error
        left = [repetition for repetition in range(count) if repetition not in records]
        if scheduler:
            results = _on_dask(scheduler, task, name, seed, left)
        else:
            calls = (joblib.delayed(_attempt)(task, name, seed, repetition) for repetition in left)
            results = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls)
        for record in tqdm(results, name, count, initial=count - len(left), disable=not progress, file=sys.stderr):
            records[record["repetition"]] = record
            if log:
                print(json.dumps(record), file=log, flush=True)
    table = pd.DataFrame([records[repetition] for repetition in range(count)]).set_index("repetition")
    errors = table["error"].dropna()
    if progress and len(errors):
        print(f"{name}: {len(errors)} of {count} repetitions failed; the first with {errors.iloc[0]}", file=sys.stderr)
    return table
