import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.agent.logs import BoundedLog, KernelLog, as_dmesg
from hil.protocol.wire import Message, MessageReader, WireError, pack

values = st.none() | st.integers() | st.text() | st.lists(st.integers())
messages = st.builds(Message, st.text(), st.dictionaries(st.text(), values), st.lists(st.binary()).map(tuple))


@given(st.lists(messages, max_size=4), st.integers(1, 50))
def test_messages_survive_being_cut_anywhere(sent, piece):
    stream, reader, received = b"".join(message.pack() for message in sent), MessageReader(), []
    for start in range(0, len(stream), piece):
        reader.feed(stream[start : start + piece])
        received += iter(reader.next, None)
    assert received == sent


@given(messages, st.data())
def test_a_damaged_message_is_refused_or_read_but_never_raises_anything_else(message, data):
    damaged = bytearray(message.pack())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    reader = MessageReader()
    reader.feed(damaged)
    try:
        read = reader.next()
    except WireError:
        return
    assert read is None or sum(map(len, read.parts)) == sum(map(len, message.parts))


@pytest.mark.parametrize("stream", [b"Welcome", b"x", pack("a")[:4] + b"\xff" * 12])
def test_other_text_and_absurd_sizes_are_refused_at_once(stream):
    reader = MessageReader()
    reader.feed(stream)
    with pytest.raises(WireError):
        reader.next()


@given(st.lists(st.text("abc\n", max_size=40)))
def test_a_log_keeps_its_start_and_end_and_counts_the_rest(pieces):
    log, whole = BoundedLog(40), "".join(pieces)
    for piece in pieces:
        log.add(piece.encode())
    shortened = f"{whole[:10]}\n[{len(whole) - 40} bytes left out]\n{whole[-30:]}"
    assert log.text() == (whole if len(whole) <= 40 else shortened)


def test_kernel_records_read_as_in_dmesg():
    record = b"3,912,5140900,-;[galcore]: GPU[0] hang; automatic recovery.\n SUBSYSTEM=platform\n"
    assert as_dmesg(record) == b"[    5.140900] [galcore]: GPU[0] hang; automatic recovery.\n"


def test_the_kernel_log_starts_at_the_job(tmp_path):
    (path := tmp_path / "kmsg").write_bytes(b"6,1,1000000,-;before\n")
    log = KernelLog(str(path))
    with open(path, "ab") as file:
        file.write(b"6,2,2000000,-;during\n")
    assert log.read() == "[    2.000000] during\n"
    log.close()


def test_an_unreadable_kernel_log_is_not_collected(tmp_path):
    assert KernelLog(str(tmp_path / "absent")).read() is None
