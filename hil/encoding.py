"""Bytes to text, for every file that a person may have saved."""

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]  # the last takes any bytes


def decode_text(data: bytes) -> str:
    """Every line ends in a line feed."""
    from charset_normalizer import from_bytes  # here, since the plugin imports this module in every pytest run

    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    # The library ranks by how much a reading looks like prose, which would garble some passwords in valid UTF-8.
    text = str(max(readings, key=lambda reading: reading.encoding == "utf_8" and "\0" not in str(reading)))
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")  # Ctrl-Z ends the files of some Windows tools
