"""Bytes to text, for every file that a person may have saved."""

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def decode_text(data: bytes) -> str:
    """Every line ends in a line feed. Stray bytes, as a serial line gives them, are replaced."""
    import chardet  # here, since the plugin imports this module in every pytest run

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    text = data.decode(found["encoding"] or "utf-8", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")  # Ctrl-Z ends the files of some Windows tools
