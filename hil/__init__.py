"""A pytest hardware-in-the-loop harness for TensorFlow Lite.

docs/api.md lists the public names. Everything else is private.
"""

__version__ = "0.2.0"
