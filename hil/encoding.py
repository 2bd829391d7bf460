"""Bytes to text, for every file that a person may have saved."""

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]  # the last takes any bytes


def decode_text(data: bytes) -> str:
    """Every line ends in a line feed."""
    from charset_normalizer import from_bytes  # here, since the plugin imports this module in every pytest run

    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    # The library's own choice is the reading that looks most like prose, which garbles some passwords and logs.
    text = max(map(str, readings), key=_ascii_share)
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")  # Ctrl-Z ends the files of some Windows tools


def _ascii_share(text: str) -> float:
    return (len(text.encode("ascii", "ignore")) - text.count("\0")) / (len(text) or 1)
