"""Where an analysis writes: its result folder, and a sweep's checkpoint."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from manyfit import files
from manyfit.engine.checkpoint import EarlierSplitError, UnusableError, is_checkpoint

RESULTS = ("model.json", "report.html", "runs.csv")
PAPER = tuple(  # Only a sweep has these.
    f"paper/{name}"
    for name in (
        *(
            f"{name}.{kind}"
            for name in ("architectures", "training", "parity")
            for kind in ("png", "svg")
        ),
        *("architectures.csv", "weights.csv", "equations.txt"),
    )
)
CHECKPOINT = "checkpoint.sqlite"


@contextmanager
def claimed(folder: Path | None, force: bool, *data: object) -> Iterator[None]:
    """Fails now, before any training, if the results could not be written, or would replace a file
    among the `data`."""
    own = [Path(each) for each in data if isinstance(each, str | os.PathLike)]
    with files.sole_writer(folder) if folder else nullcontext():
        for path in [folder / name for name in RESULTS] if folder else []:
            files.check_free(path, force, *own)
            files.check_writable(path)
        for path in [folder / name for name in PAPER] if folder else []:
            files.check_free(path, force, *own)
        yield


def resumed[T](
    run: Callable[[], T], earlier: Iterable[Callable[[], T]], checkpoint: Path, force: bool
) -> T:
    """`earlier` are the ways in which an earlier release may have split the table. With `force`, a
    checkpoint that cannot serve is deleted."""
    try:
        return run()
    except UnusableError as error:
        for each in earlier if isinstance(error, EarlierSplitError) else ():
            with suppress(UnusableError):
                return each()
        if checkpoint.name != CHECKPOINT and not is_checkpoint(checkpoint):
            raise  # It may be some other file of the user's.
        if not force:
            raise ValueError(f"{error} Or add `force=True`.") from error
    checkpoint.unlink()
    return run()
