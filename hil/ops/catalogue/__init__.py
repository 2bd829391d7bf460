"""The probes of `hil ops`. They are the rows of data/probes/*.yaml."""

from functools import cache, partial

from hil.ops.catalogue.building import build
from hil.ops.catalogue.rows import rows
from hil.ops.probe import OpProbe


@cache
def probes() -> tuple[OpProbe, ...]:
    return tuple(
        OpProbe(row.op, dtype, row.description, partial(build, row, dtype)) for row in rows() for dtype in row.types
    )
