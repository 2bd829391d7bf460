"""All that the board's Python must have. Yocto ships the standard library in pieces, so the list stays short."""

# Each module, with the Yocto package that holds it.
REQUIRED = {
    "collections": "python3-core",
    "contextlib": "python3-core",
    "ctypes": "python3-ctypes",
    "dataclasses": "python3-profile",  # in python3-core after nanbield
    "enum": "python3-core",
    "errno": "python3-core",
    "fcntl": "python3-fcntl",
    "functools": "python3-core",
    "gc": "python3-core",
    "glob": "python3-shell",  # in python3-core after styhead
    "hashlib": "python3-crypt",
    "importlib": "python3-core",
    "io": "python3-core",
    "itertools": "python3-core",
    "json": "python3-json",
    "math": "python3-core",
    "mmap": "python3-mmap",
    "operator": "python3-core",
    "os": "python3-core",
    "re": "python3-core",
    "select": "python3-core",
    "signal": "python3-core",
    "stat": "python3-core",
    "struct": "python3-core",
    "sys": "python3-core",
    "threading": "python3-core",
    "time": "python3-core",
    "types": "python3-core",
    "typing": "python3-core",
    "weakref": "python3-core",
}
