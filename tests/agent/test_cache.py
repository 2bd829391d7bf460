import os
from dataclasses import replace

import pytest

from hil.agent.link import RequestRefused
from hil.agent.store import BlobStore
from hil.errors import UsageError
from hil.lab.health.known_good import known_good_job, problem_with
from hil.protocol.files import Blob
from tests.lab.helpers import open_session


def blob(letter, size=100):
    return Blob.of_bytes(letter.encode() * size, f"lib{letter}.so")


def use(store, *blobs):
    """Gives the names of those that had to be sent."""
    with store.keeping(blobs) as missing:
        for one in missing:
            store.add(one, [one.read()])
    return [one.name for one in missing]


def size_on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_least_recently_used_goes_first_with_its_names(tmp_path):
    store = BlobStore(str(tmp_path), 250)
    for letter in "aba":
        use(store, blob(letter))
    store.named_path(blob("b"))
    use(store, blob("c"))
    assert use(store, blob("a"), blob("c")) == []
    assert size_on_disk(tmp_path) == 200


def test_a_job_larger_than_the_limit_still_runs_and_is_evicted_next(tmp_path):
    store = BlobStore(str(tmp_path), 150)
    assert use(store, blob("a"), blob("b"), blob("a")) == ["liba.so", "libb.so"]
    use(store, blob("c"))
    assert size_on_disk(tmp_path) == 100


def test_compiled_graphs_count_towards_the_limit(tmp_path):
    store = BlobStore(str(tmp_path), 150)
    use(store)
    (tmp_path / "compiled/graph.nb").write_bytes(bytes(100))
    use(store, blob("a"))
    assert size_on_disk(tmp_path) == 100


def test_nothing_is_evicted_from_under_another_agent(tmp_path):
    one, other = BlobStore(str(tmp_path), 150), BlobStore(str(tmp_path), 150)
    use(one, blob("a"))
    with one.keeping([blob("a")]):
        use(other, blob("b"))
        assert os.path.exists(one.path(blob("a")))


def test_a_damaged_file_is_sent_again(tmp_path):
    use(store := BlobStore(str(tmp_path), 1000), blob("a"))
    with open(store.path(blob("a")), "wb") as file:
        file.write(bytes(100))
    assert use(BlobStore(str(tmp_path), 1000), blob("a")) == ["liba.so"]


def test_an_upload_that_is_wrong_or_was_cut_short_leaves_nothing(tmp_path):
    use(store := BlobStore(str(tmp_path), 1000))
    with pytest.raises(RequestRefused):
        store.add(blob("a"), [b"aaa"])
    assert size_on_disk(tmp_path) == 0
    (tmp_path / "blobs/0123.99.part").write_bytes(b"of a killed agent")
    use(store, blob("b"))
    assert size_on_disk(tmp_path) == 100


def test_a_model_that_changes_or_goes_before_it_is_sent_is_named(session, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(b"one")
    job = replace(known_good_job(session.board), model=Blob.of_file(path))
    path.write_bytes(b"two")
    with pytest.raises(UsageError, match=r"model\.tflite changed"):
        session.run(job)
    path.unlink()
    with pytest.raises(UsageError, match=r"model\.tflite: cannot be read"):
        session.run(job)
    assert session.run(known_good_job(session.board)).status == "ok"


def test_the_bundle_is_kept_mended_and_pruned(tmp_path):
    for age in range(6):
        (old := tmp_path / f"a/bundles/old{age}/hil").mkdir(parents=True)
        (old / "x.py").touch()
        os.utime(old.parent, (age, age))

    def start_and_run():
        with open_session(tmp_path) as session:
            job = known_good_job(session.board)
            assert problem_with(job, session.run(job)) is None

    start_and_run()
    assert sorted(path.name for path in tmp_path.glob("a/bundles/old*")) == ["old4", "old5"]
    (server,) = tmp_path.glob("a/bundles/*/hil/agent/server.py")
    written = server.stat().st_mtime_ns
    start_and_run()
    assert server.stat().st_mtime_ns == written
    server.write_bytes(b"")  # as after a power cut
    start_and_run()
