import io
import json
import struct
import zipfile

import edgefirst_tflite
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.models import model_path
from hil.model import Model, ModelError
from hil.model.archive import MAX_ENTRIES, MAX_ENTRY_BYTES, ArchiveReader, has_archive
from hil.model.metadata import read_metadata
from hil.surgery.tables import pack, unpack

MODEL = model_path("custom_op").read_bytes()
NAMES = {number: f"class {number}" for number in range(12)}


def with_zip(entries, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO(MODEL)
    with zipfile.ZipFile(file, "a", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_it_reads_what_edgefirst_tflite_reads():
    content = with_zip({"edgefirst.json": '{"nms": "fast"}', "labels.txt": "cat \r\n\n  grüner Hund\n"})
    ours, theirs = ArchiveReader(content=content), edgefirst_tflite.ModelArchive(content=content)
    assert ours.labels() == theirs.labels() == ["cat", "  grüner Hund"]
    assert (ours.edgefirst_json(), ours.entry_names()) == (theirs.edgefirst_json(), theirs.entry_names())
    assert (len(ours), "labels.txt" in ours, "other" in ours) == (2, True, False)
    assert (has_archive(content), has_archive(MODEL), has_archive(b"")) == (True, False, False)
    assert Model.from_bytes(content).subgraphs == Model.from_bytes(MODEL).subgraphs


@pytest.mark.parametrize(
    "entries",
    [
        {"metadata.json": json.dumps({"task": "detect", "names": NAMES})},
        {
            "metadata.json": json.dumps(
                {"task": "detect", "names": {str(k): v for k, v in NAMES.items()}}, sort_keys=True
            )
        },
        {"temp_meta.txt": repr({"task": "detect", "names": NAMES, "args": {"int8": True}})},
    ],
    ids=["json", "sorted json", "python"],
)
def test_both_forms_of_ultralytics_metadata(entries):
    archive = ArchiveReader(content=with_zip(entries))
    assert archive.ultralytics()["task"] == "detect"
    assert archive.labels() == list(NAMES.values())


@pytest.mark.parametrize(
    "text", ["{'names': print('ran')}", "{" * 5000, "person\ncar", "{'version': 1}", "{[]: 1}"], ids=range(5)
)
def test_other_first_entries_are_not_ultralytics_metadata(text, capsys):
    assert ArchiveReader(content=with_zip({"notes.txt": text})).ultralytics() is None
    assert capsys.readouterr().out == ""


def test_bad_requests(tmp_path):
    with pytest.raises(ModelError, match="no readable zip"):
        ArchiveReader(content=MODEL)
    with pytest.raises(ModelError, match=r"no entry 'labels.txt'. It holds: a.bin"):
        ArchiveReader(content=with_zip({"a.bin": b""})).labels()
    with pytest.raises(ModelError, match="not UTF-8"):
        ArchiveReader(content=with_zip({"labels.txt": b"\xff"})).labels()
    with pytest.raises(ModelError, match="not JSON"):
        ArchiveReader(content=with_zip({"metadata.json": "[" * 100_000})).ultralytics()


def test_an_entry_over_the_limit_is_refused_whatever_size_it_states():
    content = bytearray(with_zip({"big": bytes(MAX_ENTRY_BYTES + 1)}))
    with pytest.raises(ModelError, match="over the limit"):
        ArchiveReader(content=bytes(content)).read("big")
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 10)
    with pytest.raises(ModelError, match="CRC"):
        ArchiveReader(content=bytes(content)).read("big")


def test_other_bounds():
    with pytest.raises(ModelError, match="neither stored nor deflated"):
        ArchiveReader(content=with_zip({"a": "b"}, zipfile.ZIP_BZIP2)).read("a")
    with pytest.raises(ModelError, match="entries"):
        ArchiveReader(content=with_zip(dict.fromkeys(map(str, range(MAX_ENTRIES + 1)), ""), zipfile.ZIP_STORED))
    with pytest.raises(ModelError, match="directory is over the limit"):
        ArchiveReader(content=with_zip({f"{number:060000}": "" for number in range(80)}))


ZIPPED = with_zip({"labels.txt": "a\nb\n" * 20, "metadata.json": '{"names": ["a"]}'})


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(len(MODEL), len(ZIPPED) - 1), st.integers(0, 255)), max_size=4))
def test_a_damaged_archive_gives_the_right_labels_or_a_model_error(damage):
    content = bytearray(ZIPPED)
    for position, byte in damage:
        content[position] = byte
    try:
        labels = ArchiveReader(content=bytes(content)).labels()
    except ModelError:
        return
    assert labels in (["a", "b"] * 20, ["a"], [])


def test_metadata_and_labels_of_public_models(public_models):
    file = public_models / "mobilenet_v1_025_224_float_meta.tflite"
    metadata = read_metadata(Model.open(file))
    assert (metadata.name, metadata.version, metadata.author) == ("MobileNetV1 image classifier", "v1", "TensorFlow")
    assert metadata.description.startswith(f"{Model.open(file).description} Identify")
    assert len(ArchiveReader((file).read_bytes()).labels()) == 1001
    assert (
        ArchiveReader((public_models / "ssd_mobilenet_v1_uint8_postprocess.tflite").read_bytes()).labels()[0]
        == "person"
    )


def test_absent_and_corrupt_metadata():
    assert read_metadata(Model.from_bytes(MODEL)) is None
    model = unpack(MODEL)
    entry = schema.MetadataT()
    entry.name, entry.buffer = "TFLITE_METADATA", 1
    model.metadata = [entry]
    with pytest.raises(ModelError, match="TFLITE_METADATA entry of the model is truncated or corrupt"):
        read_metadata(Model.from_bytes(pack(model)))
