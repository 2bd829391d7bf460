"""The errors that users see. Their text is the whole message: it names the place and the fix."""


class HilError(Exception):
    """Shown without a traceback."""


class UsageError(HilError):
    """A file, option or argument is wrong. Retrying cannot help."""


class LabFault(HilError):
    """A board could not give evidence. The model is not to blame, and another board may do."""
