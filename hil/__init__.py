"""A pytest hardware-in-the-loop harness for TensorFlow Lite.

Public: `hil.runtime`, `hil.runtime.compat`, the pytest plugin and the `hil` command. Every other module is private.
"""

__version__ = "0.1.0"
