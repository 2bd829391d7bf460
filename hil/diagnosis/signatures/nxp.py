"""Neutron and VX: their delegates, drivers and kernel modules."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import Role, Signature

SIGNATURES = (
    Signature(
        "version-mismatch",
        r"microcode version mismatch!? neutron driver is (?P<driver>\S+) but model converted with (?P<model>\S*\w)",
        "The model was converted with {model} and the Neutron driver is {driver}. Even if it runs, it is unsupported.",
        remedies.CONVERT_FOR_BOARD,
        Role.SETUP,
        fatal=True,
    ),
    Signature(
        "version-mismatch",
        r"microcode version mismatch",
        "The model's microcode is of another SDK release than the Neutron driver. Even if it runs, it is unsupported.",
        remedies.CONVERT_FOR_BOARD,
        Role.SETUP,
        fatal=True,
    ),
    Signature(
        "bad-model",
        r"corrupted microcode",
        "The Neutron driver rejects the model's microcode as corrupt.",
        remedies.CONVERT_FOR_BOARD,
        Role.CAUSE,
        fatal=True,
    ),
    Signature(
        "out-of-memory",
        r"failed to alloc dram buffer",
        "The Neutron driver could not get contiguous memory.",
        remedies.OUT_OF_MEMORY,
    ),
    Signature(
        "npu-fault",
        r"failed to open the device",
        "The NPU's driver could not open its device.",
        "Check that /dev/neutron0 exists and that this user may open it, and read the kernel log.",
    ),
    Signature(
        "npu-fault",
        r"could not (?:boot a remote processor|set firmware)|failed to init neutron device",
        "The kernel could not start the Neutron NPU.",
        "Install NeutronFirmware.elf from the SDK release that matches this kernel, and reboot.",
        Role.SETUP,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"neutron is not ready, timeout|failed to (?:reset neutron state|send mbox_message)|hw_reset: failed",
        "The Neutron NPU stopped answering its kernel driver.",
        remedies.NPU_FAULT,
        Role.SETUP,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"internal fault code ?[=:]? ?(?P<fault>\d+)",
        "The Neutron driver refused the inference job, with fault code {fault}.",
        remedies.NPU_FAULT,
    ),
    Signature(
        "npu-fault",
        r"neutronrc != enone \(383307 ",
        "The Neutron driver timed out waiting for the NPU.",
        remedies.NPU_FAULT,
    ),
    Signature(
        "npu-fault",
        r"(?:neutronrc|err) != enone \((?P<word>-?\d+) ",
        "The Neutron driver returned error {word}.",
        remedies.NPU_FAULT,
    ),
    Signature(
        "npu-fault",
        r"fail(?:ed)? to (?:create|run) neutron inference",
        "The Neutron driver could not run the inference.",
        remedies.NPU_FAULT,
    ),
    Signature(
        "npu-fault",
        r"stop driver to keep scene",
        "The Vivante NPU hung and its driver stopped, so it stays dead until a reboot.",
        remedies.NPU_FAULT,
        Role.CAUSE,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"\](?: core\d+)? hang, automatic recovery|gpu state dump",
        "The Vivante NPU or GPU hung and was reset. A result from that time cannot be trusted.",
        remedies.NPU_FAULT,
        Role.CAUSE,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"axi bus error|mmu exception is detected|mmu\d+: exception address",
        "The Vivante NPU or GPU made a bad memory access.",
        remedies.NPU_FAULT,
        Role.CAUSE,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"failed to run graph",
        "The VX delegate compiled its graph, but the NPU could not run it.",
        remedies.NPU_FAULT,
    ),
    Signature(
        "delegate-failed",
        r"failed to verify graph|compile to binary failed",
        "The VX delegate accepted nodes that its driver then could not compile.",
        remedies.BISECT,
    ),
    Signature(
        "hidden-copy",
        r"input (?P<tensor>\d+): (?:hidden copy|dmabuf lost)",
        "The VX delegate lost the DMA-BUF of input {tensor} in layout inference, and copies each frame instead.",
        "Export the model with an NHWC input and no TRANSPOSE at its start.",
    ),
)

HARMLESS = (
    r"neutron delegate version:",
    r"dmabuf discovery mapped",
    r"error in cpuinfo: prctl\(pr_sve_get_vl\) failed",
    r"vx delegate: [\w ]+ set to",
    r"default layout inference pass",
    r"input \d+: zero-copy",
    r"galcore version",
    r"\[galcore\]: recovery done",
    r"created neutron device",
    r"neutron-rproc",
    r"booting fw image",
)
