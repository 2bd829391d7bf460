"""What log lines mean, as data. Of several signatures with one code, the earliest here words the cause."""

from hil.diagnosis.signatures import core, harness, nxp, qualcomm, system
from hil.diagnosis.signatures.signature import Role, Signature

SIGNATURES = harness.SIGNATURES + nxp.SIGNATURES + qualcomm.SIGNATURES + core.SIGNATURES + system.SIGNATURES
# Lines of healthy runs. Some of them look like errors.
HARMLESS = nxp.HARMLESS + qualcomm.HARMLESS + core.HARMLESS

__all__ = ["HARMLESS", "SIGNATURES", "Role", "Signature"]
