"""How Linux names Qualcomm's compute DSP in its log, as patterns. The lab and the diagnosis both watch for it."""

# Kernels from before late 2024 name a remote processor by its address. These are the compute DSP's addresses in the
# mainline device trees. The audio DSP, the modem and Wi-Fi crash with the same words, and do not concern a model.
_ADDRESSES = "8300000|a300000|b000000|b300000|1a300000|1b300000|21300000|26300000|2a300000|32300000|98900000"
CDSP = rf"(?:(?:\w+\.)?(?:remoteproc-)?cdsp\d?|(?:{_ADDRESSES})\.remoteproc)\b"
CDSP_CRASH = rf"crash detected in {CDSP}"
