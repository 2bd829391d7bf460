"""What log lines mean, as data. Of several signatures that match one line, the earliest here words the cause."""

from hil.diagnosis.signatures import core, litert, nxp, qualcomm, system
from hil.diagnosis.signatures.refuted import REFUTED
from hil.diagnosis.signatures.signature import LogSignature, Role

SIGNATURES = tuple(each for source in (nxp, qualcomm, litert, core, system) for each in source.SIGNATURES)
# Lines of healthy runs. Some of them look like errors.
HARMLESS = nxp.HARMLESS + qualcomm.HARMLESS + litert.HARMLESS + core.HARMLESS
# Harmless lines that a signature would match all the same.
MISLEADING = qualcomm.MISLEADING + litert.MISLEADING + core.MISLEADING + (system.FRAME,)

__all__ = ["HARMLESS", "MISLEADING", "REFUTED", "SIGNATURES", "LogSignature", "Role"]
