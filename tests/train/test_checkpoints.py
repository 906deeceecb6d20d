"""What a checkpoint holds, how little it takes, and that a run goes on from it unchanged."""

import errno
import json
import shutil
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import raysst
from raysst import InputError, RaysstError
from raysst.core.problem import Labeled
from raysst.core.storage import StoragePath
from raysst.members.learners import NetworkLearner
from raysst.methods.baselines.tri_training import Corrected
from raysst.methods.registry import METHODS
from raysst.train.checkpoints import Checkpoints
from tests import topics
from tests.runner import assert_same_run, run

NO_SPACE = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def store(tmp_path):
    return Checkpoints(StoragePath.of(tmp_path))


def test_nested_states_come_back_with_their_types(store):
    rows = Labeled(np.arange(4), np.array([0, 1, 1, 2], np.int32))
    state = Corrected(round=2, stopped="é", taught={0: rows, 1: Labeled.empty()})
    arrays = {"half": np.ones((2, 3), np.float16).T, "one": np.array(True), "none": np.ones((0, 3))}
    plain = [None, True, 0.1, -np.inf, (1, ("array", 0)), {"list": [], 3: {}}, np.float32(0.1)]
    store.save("state", (state, [arrays], plain))
    found, [found_arrays], found_plain = store.load("state")
    assert (type(found), repr(found), found_plain) == (Corrected, repr(state), plain)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found_arrays[name], array, strict=True)


def test_an_array_that_members_share_is_stored_once(store, tmp_path):
    shared = np.arange(10_000)
    store.save("state", [shared, {"again": shared}, shared + 1])
    assert size_of(tmp_path) < 2.1 * shared.nbytes
    np.testing.assert_equal(store.load("state"), [shared, {"again": shared}, shared + 1])


def test_a_part_is_computed_once_and_its_inner_checkpoints_are_removed(store, tmp_path):
    def compute(within):
        within.save("round", 1)
        assert (tmp_path / "part/round.npz").exists()
        return "result"

    assert store.keep("part", compute) == store.keep("part", lambda _: "again") == "result"
    assert [path.name for path in tmp_path.iterdir()] == ["part.npz"]


def test_a_file_that_is_damaged_anywhere_is_computed_again(store, tmp_path):
    """A change to a byte that nothing reads, such as a date, is no damage."""
    array, file = np.arange(9000, dtype=np.int16), tmp_path / "part.npz"
    store.save("part", array)
    whole = file.read_bytes()
    for at in (*range(500), len(whole) // 2, *range(len(whole) - 150, len(whole))):
        flipped = (whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for bit in (1, 8))
        for content in (whole[:at], *flipped):
            file.write_bytes(content)
            found = store.load("part")
            assert found is None or np.array_equal(found, array), at
    file.write_bytes(whole[:-10])
    assert store.keep("part", lambda _: "again") == store.load("part") == "again"


@dataclass
class Foreign:
    def __post_init__(self):
        pytest.fail("a class outside raysst was built")


@pytest.mark.parametrize(
    ("module", "name", "honoured"),
    [
        ("raysst.methods.method", "Rounds", True),
        (__name__, "Foreign", False),
        ("raysst.methods.method", "Foreign", False),  # as if it imported that
        ("builtins", "dict", False),
        ("raysst.core.errors", "InputError", False),  # no dataclass
        ("this", "s", False),  # a module that nothing imports
    ],
)
def test_a_file_can_name_only_a_record_of_raysst(
    module, name, honoured, store, tmp_path, monkeypatch
):
    monkeypatch.setattr("raysst.methods.method.Foreign", Foreign, raising=False)
    layout = json.dumps({"class": [module, name], "fields": {}}).encode()
    np.savez(tmp_path / "part.npz", layout=np.frombuffer(layout, np.uint8))
    assert (store.load("part") is not None) == honoured
    assert "this" not in sys.modules


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*.npz"))


def interrupted(command, arguments, out, when=lambda stages: stages[-1].round == 3):
    """The stages of an attempt, up to the one at which it is interrupted."""
    stages = []

    def listen(stage):
        stages.append(stage)
        if when(stages):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(command, arguments, out, listen, resume=True)
    return stages


def resumed(command, arguments, out):
    stages = []
    run(command, arguments, out, stages.append, resume=True)
    return stages


def rounds_in(stages):
    return [stage.round for stage in stages if stage.name in ("training", "co-training")]


def count(words, stages):
    return sum(stage.name.startswith(words) for stage in stages)


@pytest.fixture(scope="module")
def short(given):
    return given("wct", frozen=True)


@pytest.fixture(scope="module")
def whole(short, tmp_path_factory):
    return raysst.wct(out=tmp_path_factory.mktemp("whole"), **short)


@pytest.fixture(scope="module")
def interrupted_once(short, tmp_path_factory):
    interrupted("wct", short, out := tmp_path_factory.mktemp("interrupted"))
    return out


@pytest.fixture
def out(interrupted_once, tmp_path):
    """The folder of the short run, as its third round begins."""
    return shutil.copytree(interrupted_once, tmp_path / "run")


def test_a_round_cut_short_costs_only_the_rounds(out, short, whole, files):
    [last] = out.rglob("round.npz")
    last.write_bytes(last.read_bytes()[:-10])
    stages = resumed("wct", short, out)
    assert (rounds_in(stages), count("cross-validating", stages)) == ([1, 2, 3], 0)
    assert_same_run(out, whole, files.test)


def test_a_full_disk_loses_nothing_complete(out, short, whole, files, monkeypatch):
    def no_space(entry, array, allow_pickle):
        entry.write(b"half an array")
        raise NO_SPACE

    def contents():
        return {path: path.read_bytes() for path in out.glob("checkpoints/**/*.*")}

    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(np.lib.format, "write_array", no_space)
        with pytest.raises(RaysstError, match=r"No space left.*\n.*--resume"):
            resumed("wct", short, out)
    assert contents() == before
    assert rounds_in(resumed("wct", short, out)) == [3]
    assert_same_run(out, whole, files.test)


def test_no_room_for_the_model_is_a_message_and_costs_no_training(
    out, short, whole, files, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("raysst.predict.export.save_file", mock.Mock(side_effect=NO_SPACE))
        with pytest.raises(RaysstError, match=r"No space left.*\n.*--resume"):
            resumed("wct", short, out)
    stages = resumed("wct", short, out)
    assert (rounds_in(stages), count("cross-validating", stages)) == ([], 0)
    assert_same_run(out, whole, files.test)


def test_a_run_that_validates_nothing_leaves_no_earlier_attempts_rows(given, tmp_path):
    def interrupt(stage):
        if stage.name == "writing the run folder":
            raise KeyboardInterrupt

    arguments = given("wct", frozen=True, labeled=None)
    with pytest.raises(KeyboardInterrupt):
        run("wct", arguments, tmp_path, interrupt)
    (stale := tmp_path / "validation.safetensors").write_bytes(b"of another attempt")
    run("wct", arguments, tmp_path, resume=True)
    assert not stale.exists()


def test_an_unfinished_run_goes_on_only_when_asked_and_unchanged(out, short, files):
    with pytest.raises(InputError, match="Add --resume"):
        run("wct", short, out)
    with pytest.raises(InputError, match=r"seed \(0, now 1\)"):
        resumed("wct", short | {"seed": 1}, out)
    with pytest.raises(InputError, match="Changed: data"):
        resumed("wct", short | {"labeled": files.test}, out)


@pytest.mark.parametrize(("method", "tuning"), [("rst", "none"), ("wct", "every-round")])
def test_the_folder_does_not_grow_with_the_rounds(method, tuning, given, files, tmp_path):
    def peak(rounds):
        def done(stages):
            sizes.append(size_of(out))
            return stages[-1].name == "making the final classifier"

        out, sizes = tmp_path / str(rounds), []
        length = {"rounds" if method == "rst" else "pool_epochs": rounds}
        arguments = given(method, tuning=tuning, dev=files.test, batch_size=300, **length)
        assert len(rounds_in(interrupted(method, arguments, out, done))) == rounds
        return max(sizes)

    assert 0 < peak(8) < 1.1 * peak(2)


def arguments_for(name, with_views, **more):
    command = "wct" if METHODS[name].needs_noisy else "rst"
    return command, with_views(command, **more) | {"method": name}


def killed_at_each_checkpoint(command, arguments, out, monkeypatch):
    """Run it to its end. Of a loop's rounds, the second kills. Returns what was saved, in order."""
    saved, save = [], Checkpoints.save

    def saving(checkpoints, name, value):
        save(checkpoints, name, value)
        saved.append(Path(checkpoints.folder.path, name).relative_to(out / "checkpoints"))
        if name != "round" or saved.count(saved[-1]) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", saving)
    for _ in range(100):
        with suppress(KeyboardInterrupt):
            run(command, arguments, out, resume=True)
            return list(map(str, saved))
    pytest.fail(f"it starts over: {saved}")


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_a_kill_at_any_checkpoint_of_a_default_run_changes_and_repeats_nothing(
    method, default, finished, files, tmp_path, monkeypatch
):
    with mock.patch.object(
        NetworkLearner, "learn", autospec=True, side_effect=NetworkLearner.learn
    ) as tunings:
        saved = killed_at_each_checkpoint(method, default(method), tmp_path, monkeypatch)
    assert_same_run(tmp_path, finished[method], files.test)
    assert tunings.call_count == (6 if method == "rst" else 3)
    for name, times in Counter(saved).items():  # a loop saves its start too
        assert times == ((6 if method == "rst" else 5) if name.endswith("/round") else 1), name
    students = {"guesses-2", "teach-2"} if method == "rst" else set()
    assert {"survey", "tune-2", "fold-2", "final/models-1", *students} <= set(saved)


@pytest.mark.parametrize("name", ["wct", "co-teaching", "fixmatch", "bdd"])
def test_nor_does_a_kill_change_a_baseline_or_a_run_with_no_clean_rows(
    name, default, with_views, files, tmp_path, monkeypatch
):
    command, arguments = arguments_for(name, with_views, frozen=True, dev=topics.table(30, 5))
    if name == "wct":
        command, arguments = name, default(name, labeled=None, pool_epochs=2)
    whole = getattr(raysst, command)(out=tmp_path / "whole", **arguments)
    killed_at_each_checkpoint(command, arguments, tmp_path / "cut", monkeypatch)
    assert_same_run(tmp_path / "cut", whole, files.test)


def test_finished_folds_leave_no_round_and_keep_their_teacher(default, tmp_path):
    arguments = default("rst", rounds=1)
    interrupted("rst", arguments, tmp_path, lambda stages: count("the final fit", stages))
    kept = {path.stem: path.stat().st_size for path in tmp_path.rglob("*.npz")}
    encoders = sum(size for name, size in kept.items() if name.startswith(("tune", "teach")))
    assert "round" not in kept and sum(kept.values()) < 1.5 * encoders
    with pytest.raises(InputError, match="Changed: teacher"):
        resumed("rst", arguments | {"teacher": "none"}, tmp_path)


@pytest.mark.parametrize("name", ["rst", "wct", "co-teaching", "fixmatch"])
def test_networks_resume_with_their_optimisers(name, with_views, files, tmp_path):
    short = {"pool_epochs": 2, "batch_size": 128, "epochs": 2}
    command, arguments = arguments_for(name, with_views, tuning="every-round", **short)
    arguments |= {"rounds": 2} if command == "rst" else {}
    whole, out = getattr(raysst, command)(out=tmp_path / "whole", **arguments), tmp_path / "cut"
    interrupted(command, arguments, out, lambda stages: stages[-1].round == 2)
    assert rounds_in(resumed(command, arguments, out)) == [2]
    assert_same_run(out, whole, files.test)
