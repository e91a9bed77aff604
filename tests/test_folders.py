"""Results are written whole, by one writer, and never over something unasked."""

import os
import shutil
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import manyfit as mf
from manyfit import files
from manyfit.engine import remote
from support import SAVED, lm, plant, process, refusal, run

pytestmark = pytest.mark.usefixtures("scratch")
SWEEP = ["sweep", "data.csv", "--target", "y", "--hidden", "1-3", "--restarts", "5", "--out", "m"]


@pytest.fixture(autouse=True)
def _data(scratch):
    plant().to_csv("data.csv", index=False)


def contents(folder="m"):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*.*")}


@pytest.fixture
def interrupted(trained):
    def sweep(*words):
        trained["limit"] = 9
        refusal(*SWEEP, *words)
        trained["limit"] = float("inf")

    return sweep


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failure_at_any_step_leaves_the_old_folder(step, monkeypatch):
    mf.analyze("data.csv", "y", estimator=lm(), out="m")
    before, new, real = (
        contents(),
        mf.analyze("data.csv", "y", estimator=lm((2,))),
        getattr(os, step),
    )
    monkeypatch.setattr("manyfit.analysis.report.page.render", lambda *given: "new")
    for failing in range(3 if step == "fsync" else 5):
        calls = iter(range(100))

        def flaky(*arguments, calls=calls, failing=failing):
            seen = contents()  # as a killed process would leave it
            assert (seen["model.json"] == before["model.json"]) == (
                seen.get("report.html") != b"new"
            ) or "report.html" not in seen
            if next(calls) == failing:
                raise OSError("No space left on device")
            return real(*arguments)

        monkeypatch.setattr(os, step, flaky)
        with pytest.raises(OSError, match="No space"):
            new.save("m", force=True)
        assert contents() == before
    monkeypatch.setattr(os, step, real)
    new.save("m", force=True)
    assert all(content != before[name] for name, content in contents().items())


def test_a_second_writer_is_refused_before_it_trains(trained):
    with files.sole_writer(Path("m")):
        assert "Another fit is writing" in refusal("fit", "data.csv", "--target", "y", "--out", "m")
    assert "Cannot write to" in refusal("fit", "data.csv", "--target", "y", "--out", "data.csv/m")
    assert (trained["runs"], os.listdir()) == (0, ["data.csv"])


def test_a_checkpoint_is_no_leave_to_overwrite(interrupted):
    run(*SWEEP)
    before = contents()
    refusal(*SWEEP, "--force", "--activation", "soft")
    assert contents() == before
    interrupted("--force", "--seed", 1)
    assert "--force" in refusal(*SWEEP, "--seed", 1)
    assert contents().items() > before.items()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE candidates SET scores = replace(scores, '\"error\": 0.', '\"error\": 0.00')",
        "UPDATE candidates SET arrays = substr(arrays, 1, 200)",
        "UPDATE chunks SET first = first + 1",
        "UPDATE sweep SET value = 'x' WHERE name = 'seed'",
        "DROP TABLE chunks",
        "cut short",
    ],
)
def test_a_damaged_checkpoint_is_named_and_force_starts_afresh(damage, interrupted):
    interrupted("--jobs", 1)
    if damage == "cut short":
        os.truncate("m/checkpoint.sqlite", 5000)
    else:
        with closing(sqlite3.connect("m/checkpoint.sqlite")) as file, file:
            assert file.execute(damage).rowcount != 0
    assert "is damaged" in (message := refusal(*SWEEP))
    assert "--force" in message
    run(*SWEEP, "--force")
    run(*SWEEP[:-1], "whole")
    assert contents()["runs.csv"] == contents("whole")["runs.csv"]


def test_a_damaged_checkpoint_of_version_1_is_named():
    with closing(sqlite3.connect(shutil.copy(SAVED / "v1-python.sqlite", "c"))) as file, file:
        file.execute("UPDATE chunks SET arrays = substr(arrays, 1, 200)")
    with pytest.raises(ValueError, match="is damaged"):
        mf.NetSweep(lm(), {"alpha": [0]}, checkpoint="c").fit(*process())


def test_the_checkpoint_can_be_placed(interrupted):
    interrupted("--checkpoint", "local.db")
    assert sorted(os.listdir()) == ["data.csv", "local.db"]
    run(*SWEEP, "--checkpoint", "local.db")
    assert sorted(os.listdir()) == ["data.csv", "m"]
    assert "one of the results" in refusal(*SWEEP, "--checkpoint", "m/model.json", "--force")
    Path("notes").write_text("mine")
    refusal(*SWEEP, "--checkpoint", "notes", "--force")
    assert Path("notes").read_text() == "mine"


@pytest.mark.skipif(os.name != "posix", reason="needs modes and pipes")
def test_a_mode_is_kept_and_a_pipe_is_written_to():
    model = lm().fit(*process())
    Path("m.json").touch(0o600)
    mf.save(model, "m.json")
    assert stat.S_IMODE(os.stat("m.json").st_mode) == 0o600
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as thread:
        read = thread.submit(Path("pipe").read_bytes)
        mf.save(model, "pipe")
        assert read.result(10) == Path("m.json").read_bytes()
    assert Path("pipe").is_fifo()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lost", ["last worker", "scheduler"])
def test_a_lost_cluster_is_named(lost, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(remote, "_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(remote, "_CHECK_SECONDS", 0.2)
    heard, result = threading.Event(), remote.result
    monkeypatch.setattr(remote, "result", lambda future: heard.set() or result(future))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster.scheduler_address, timeout=2) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        sweep = mf.NetSweep(lm(n_restarts=20_000), {"alpha": [0]}, executor=client.get_executor())
        fitting = thread.submit(sweep.fit, *process(300))
        assert heard.wait(60)
        cluster.scale(0) if lost == "last worker" else cluster.close()
        with pytest.raises(ConnectionError, match=f"{lost}|last worker"):
            fitting.result(60)
