import io
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from hil.config import BoardPath, HostPath, Strict, load, secrets, soc_name
from hil.config.parser import ParseError, parse
from hil.config.variables import expand
from hil.diagnosis.log import decode_log
from hil.encoding import decode_text, decode_verbatim, encode_like
from hil.errors import UsageError


class Sample(Strict):
    file: HostPath | None = None
    library: BoardPath | None = None
    number: int = 0
    on: str = ""
    password: int = 0
    tags: tuple[str, ...] = ()


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(content):
        file = tmp_path / "some.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(file, Sample)

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_editors_file_reads_the_same(loaded, tmp_path, encoding, newline):
    text = newline.join(['version: "1"', "file: mes modèles/été.tflite", 'number: "4"', "on: 3.10", "tags: evk", ""])
    sample = loaded(text.encode(encoding))
    assert sample == Sample(file=tmp_path / "mes modèles/été.tflite", number=4, on="3.10", tags=("evk",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("on: x\nnumbr: 1", "some.yaml:2: numbr: unknown key 'numbr'. Did you mean 'number'?"),
        ("on: x\nlibrary:\n  psh: a", "some.yaml:3: library.psh: unknown key 'psh'. Did you mean 'push'?"),
        ("on: x\nnumber: four", "some.yaml:2: number: expected a whole number, found 'four'."),
        ("tags:\n- a\n- [b]", "some.yaml:3: tags[1]: expected one value, found a list."),
        ("on: x\non: y", "some.yaml:2: 'on' is already on line 1."),
        ("tags:\n\t- a", "Use spaces, not tabs."),
        ("library:\n  \tpush: a", "Use spaces, not tabs."),
        ("tags: [${HOME}]", "Put quotes around"),
        ("on: x\nfile: ${HIL_TEST_UNSET}", "some.yaml:2: the environment variable HIL_TEST_UNSET is not set."),
        ("\nversion: 2", "some.yaml:2: version: this hil reads version 1, not '2'."),
        ("on: x\n---\non: y", "some.yaml:3: a second YAML document"),
        ("tags: evk, bsp", "some.yaml:1: tags: put brackets around a list: [evk, bsp]"),
        ("file: !include other.yaml", "some.yaml:1: YAML tags are not read."),
        ("on: @home", "Put quotes around"),
        ("# nothing", "the file is empty"),
        ("- a", "expected keys and values"),
        ("on: \x01", "U+0001 is not allowed"),
    ],
)
def test_errors_name_the_line_and_the_fix(loaded, text, message):
    with pytest.raises(UsageError) as raised:
        loaded(text)
    assert message in str(raised.value)


def test_spaces_pasted_from_a_web_page_work():
    assert parse("a:\n\xa0\xa0b:\xa0[c,\xa0d\xa0e]") == {"a": {"b": ["c", "d\xa0e"]}}


def test_tabs_that_align_values_work_and_those_inside_values_stay():
    text = 'a:\tb\tc\t# why\nd:\n- "e\tf"\t\ng: |\n  cut -d,\t-f1\n'
    assert parse(text) == {"a": "b\tc", "d": ["e\tf"], "g": "cut -d,\t-f1\n"}


def test_yaml_1_2_works_beside_tabs():
    assert parse("a:\t&x.y {ssh: board:22}\t# why\n\t\n\t# more\nb: *x.y\n\t")["b"] == {"ssh": "board:22"}


def test_anchors_and_merges_work_and_keep_their_lines():
    data = parse("a: &a {x: 1, y: 2}\nb: &b {<<: *a, z: 5, x: 4}\nc: {<<: [*b, *a], y: 3}\nd: *b")
    assert (data["c"], data["c"].lines) == ({"x": "4", "y": "3", "z": "5"}, {"x": 2, "y": 3, "z": 2})
    assert data["d"] == data["b"]


@given(st.text("éÉäßµ°±€“”模型модель😀 aZ9_", min_size=1, max_size=8))
def test_valid_utf8_is_never_taken_for_another_encoding(word):
    text = f"version: 1\nboards:\n  evk: {{soc: imx95, ssh: {{host: evk.example, password: {word}}}}}\n"
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", [300_000, 300_001])
def test_a_lone_accent_at_the_end_of_a_long_file_is_read(encoding, padding):
    text = "#" * padding + "\nmodel: été.tflite\n"
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251", "shift_jis"])
def test_an_edit_keeps_the_bytes_of_the_other_lines(encoding):
    saved = "# Настройки\r\nthreads: 1\r\n".encode(encoding)
    edited = decode_verbatim(saved).replace("threads: 1", "threads: 2")
    assert encode_like(saved, edited) == "# Настройки\r\nthreads: 2\r\n".encode(encoding)


def test_a_merge_works_in_quotes_and_an_anchor_may_be_used_again():
    data = parse('a: &a {x: 1}\nb: {"<<": *a}\nc: &a 2\nd: *a')
    assert (data["b"], data["d"]) == ({"x": "1"}, "2")


@given(st.binary(max_size=12), st.integers(0, 60))
def test_a_log_survives_the_stray_bytes_of_a_serial_line(noise, position):
    line = b"ERROR: Failed to apply the delegate, and so restored the original execution plan.\n"
    assert line.decode() in decode_log(line[:position] + noise + line * 3)


@given(st.binary(max_size=4))
def test_a_stray_byte_does_not_spoil_the_accents_around_it(noise):
    assert decode_text("model: modèle\n# ".encode() + noise + " 模型".encode()).startswith("model: modèle\n")
    assert decode_text("modèle, ".encode() + "modèle".encode("cp1252")) == "modèle, modèle"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a: " + "[" * 100_000, "limit of 32 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "1,000,000 values"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "limit of 32 levels"),
        (
            "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(9)),
            "0 values",
        ),
        ("a: &a [*a]", "limit of 32 levels"),
        ("# " + "x" * 5_000_000, "limit of 4 MiB"),
        ("on: " + "${A:-" * 5000, "nested more than 8"),
    ],
    ids=["deep", "aliases", "deep aliases", "merges", "recursive", "large", "variables"],
)
def test_limits_refuse_quickly(loaded, text, limit):
    started = time.process_time()
    with pytest.raises(UsageError, match=limit):
        loaded(text)
    assert time.process_time() - started < 3


def test_variables(monkeypatch):
    monkeypatch.setenv("HIL_TEST_SET", "a ${HOME}")
    monkeypatch.setenv("HIL_TEST_EMPTY", "")
    assert expand("${HIL_TEST_SET}/x") == "a ${HOME}/x"
    assert expand("${HIL_TEST_EMPTY:-models}/{case}") == "models/{case}"
    assert expand("${HIL_TEST_UNSET:-${HIL_TEST_SET}-{case}}") == "a ${HOME}-{case}"
    assert expand("$${HOME} $HOME") == "${HOME} $HOME"


def test_secrets_stay_out_of_errors(loaded, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "hunter2-of-the-lab")
    for text in ("number: ${LAB_TOKEN}", "password: hunter2-typed-in", "{password:hunter2}", "password: *hunter2"):
        with pytest.raises(UsageError) as raised:
            loaded(text)
        assert "hunter2" not in str(raised.value)
    assert secrets.redact("http://admin:p@ss@relay.example/1") == "http://admin:***@relay.example/1"


@pytest.mark.parametrize(
    ("written", "soc"),
    [("i.MX95", "imx95"), ("IMX95", "imx95"), ("i.MX 8M Plus", "imx8mp"), ("Snapdragon", "snapdragon"), ("RB5", "RB5")],
)
def test_soc_spellings(written, soc):
    assert soc_name(written) == soc


TEXT = st.text(st.characters(categories=["L", "N", "P"], exclude_characters="$"), min_size=1, max_size=8)
# The writer leaves a leading ? or : unquoted, which only YAML 1.2 allows.
WORDS = TEXT.filter(lambda word: word[0] not in "?:")
KEYS = WORDS.filter(lambda word: word != "<<")
TREES = st.recursive(WORDS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12)


@given(st.dictionaries(KEYS, TREES, max_size=4), st.booleans())
def test_reads_back_what_yaml_and_json_writers_write(tree, flow):
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = flow
    writer.dump(tree, text)
    assert parse(text.getvalue()) == tree
    assert parse(json.dumps(tree, ensure_ascii=False)) == tree


@given(st.text("ab:-[]{}&*!|>'\"%#?,$\\ \n\t<", max_size=40))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        outcome = parse(text)
    except ParseError as error:
        outcome = error
    if isinstance(outcome, ParseError):
        assert 1 <= outcome.line <= text.count("\n") + 1
    else:
        assert outcome is None or isinstance(outcome, str | list | dict)
