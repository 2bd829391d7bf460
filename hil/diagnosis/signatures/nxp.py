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
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"\](?: core\d+)? hang, automatic recovery|gpu state dump",
        "The Vivante NPU or GPU hung and was reset. A result from that time cannot be trusted.",
        remedies.NPU_FAULT,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"axi bus error|mmu exception is detected|mmu\d+: exception address",
        "The Vivante NPU or GPU made a bad memory access.",
        remedies.NPU_FAULT,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"failed to open device: (?!.{0,40}permission denied)|galcore.{0,40}no such (?:file|device)",
        "The Vivante driver cannot open /dev/galcore.",
        "Load the galcore module, and check that the NPU is enabled in the device tree. A container needs the device.",
        Role.SETUP,
    ),
    Signature(
        "version-mismatch",
        r"hal kernel version:? \d|gcvstatus_version_mismatch",
        "The Vivante libraries are of another release than the driver beneath them.",
        "Take galcore, the OpenVX libraries, TIM-VX and the delegate from one BSP.",
        Role.SETUP,
    ),
    Signature(
        "wrong-target",
        r"binary target: \w+, actually target",
        "The compiled graph was made for another Vivante NPU.",
        "Delete the graph cache, or compile the graph again for this chip.",
    ),
    Signature(
        "library-missing",
        r"(?:can't|cannot) (?:find|open)[^\n]{0,40}cl_viv_vx_ext\.h",
        "The Vivante shader compiler cannot find its header cl_viv_vx_ext.h.",
        "Install the OpenVX development headers, or set VIVANTE_SDK_DIR to the folder that has include/CL.",
    ),
    Signature(
        "delegate-failed",
        r"map axis failed|tensor (?:permutevecor )?has not beed|layout_inference\.\w+:\d+: .{0,300}assertion",
        "The VX delegate's layout inference (in TIM-VX) hit an assertion on one of the nodes that it had accepted.",
        remedies.BISECT,
    ),
    Signature(
        "delegate-failed",
        r"inputs/outputs data type not support: ?(?P<types>.{0,120})",
        "The VX delegate accepted a node whose types its driver does not take: {types}",
        remedies.BISECT,
    ),
    Signature(
        "delegate-failed",
        r"(?:check|setup|create|optimize) node\[\d+\] (?P<op>\w{1,60}) fail",
        "The VX delegate accepted a node that TIM-VX then could not build: {op}.",
        remedies.BISECT,
    ),
    Signature(
        "delegate-failed",
        r"create (?:vx )?tensor fail|create vx graph fail",
        "The Vivante driver could not create the VX delegate's graph or one of its tensors.",
        "If every model fails so, galcore and the OpenVX libraries are of different releases, or /dev/galcore cannot "
        "be opened. Otherwise `hil bisect` finds the node.",
    ),
    Signature(
        "delegate-failed",
        r"build program fail|register client kernel \S+ fail"
        r"|failed to compile vx shader|kernel .{1,80} (?:initializ\w+|validat\w+) fail",
        "The Vivante driver could not build a kernel of the VX delegate's graph.",
        remedies.BISECT,
    ),
    Signature(
        "npu-fault",
        r"failed to run graph|process ?graph(?:\[\d+\])?[^\n]{0,40}fail|vxprocessgraph.{0,40}(?:error|fail)",
        "The VX delegate compiled its graph, but the NPU could not run it.",
        remedies.NPU_FAULT,
    ),
    Signature(
        "delegate-failed",
        r"failed to build neutron graph opcode: (?P<code>\d+)",
        "Neutron converts the model on this board, and could not convert builtin op {code}.",
        "Convert the model ahead of time with the neutron-converter of the board's SDK.",
    ),
    Signature(
        "delegate-failed",
        r"failed to verify graph|compile to binary failed|verify ?graph.{0,60}(?:fail|ret = -\d)",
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
