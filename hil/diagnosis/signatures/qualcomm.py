"""QNN, the Hexagon delegate and FastRPC."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import Role, Signature

_ONE_RELEASE = "Take the delegate, its interface or stub library and the skel from one SDK release."

SIGNATURES = (
    Signature(
        "version-mismatch",
        r"incompatible versions between interface library and libhexagon_skel (?P<versions>-?\d+ vs -?\d+)",
        "The Hexagon interface library and its skel differ in version ({versions}).",
        _ONE_RELEASE,
        Role.SETUP,
    ),
    Signature(
        "version-mismatch",
        r"stub lib id mismatch|skel lib id mismatch|required library version mismatch",
        "The libraries on the CPU and on the DSP are of different releases.",
        _ONE_RELEASE,
        Role.SETUP,
    ),
    Signature(
        "dsp-unavailable",
        r"signature verif(?:y|ication)[\w ]{0,20} fail|(?:skel|\.so)\S{0,40} is (?:not |un)signed",
        "The DSP refuses a skel that is not signed for this device.",
        "Use an unsigned protection domain (`htp_pd_session: unsigned`), a signed skel, or a test signature.",
        needs=r"skel|rpc|dsp|hexagon",
    ),
    Signature(
        "dsp-unavailable",
        r"dynamic loading failed for (?:file:/+)?(?P<skel>[\w.+-]+)",
        "The DSP could not load {skel}: it is missing, unsigned or made for another chip.",
        remedies.SKEL,
    ),
    Signature(
        "dsp-unavailable",
        r"failed to load (?:lib)?(?:hexagon_nn_)?skel",
        "The DSP's skel library was not found, or is of another SDK release.",
        remedies.SKEL,
    ),
    Signature(
        "dsp-unavailable",
        r"error(?: ?[=:] ?| code:? | )(?:14001|0x80000600)\b",
        "QNN could not open the DSP, most often because the skel is not on its search path.",
        remedies.SKEL,
    ),
    Signature(
        "dsp-unavailable",
        r"failed to load libhexagon_interface\.so|hexagon interface not available|function hexagon_\w+ is null",
        "The Hexagon delegate has no usable libhexagon_interface.so.",
        "Put libhexagon_interface.so, of the delegate's own release, on LD_LIBRARY_PATH.",
    ),
    Signature(
        "dsp-unavailable",
        r"failed to fetch hexagon nn version|hexagon_nn_config failed|failed: failed to init",
        "The Hexagon delegate could not reach hexagon_nn on the DSP: its skel is missing or refused.",
        remedies.SKEL,
    ),
    Signature(
        "dsp-unavailable",
        r"hexagon delegate is not supported|could not create hexagon delegate|dsp unavailable",
        "The DSP cannot be used, so the model runs on the CPU.",
        "Install the Hexagon libraries and skels. Chips after Hexagon 690 need the QNN delegate instead.",
    ),
    Signature(
        "dsp-unavailable",
        r"apps_dev_init failed|(?:fastrpc-[ac]dsp|adsprpc-smd)\S{0,12} .{0,40}no such (?:file|device)",
        "The DSP's device node could not be opened.",
        "Check that /dev/fastrpc-cdsp exists and that the DSP's firmware has booted.",
    ),
    Signature(
        "npu-fault",
        r"crash detected in [ac]dsp",
        "The DSP crashed and the kernel restarted it.",
        "Check that delegate, skel and firmware are of one release, then run `hil bisect`.",
        Role.CAUSE,
        fatal=True,
    ),
    Signature(
        "npu-fault",
        r"failed: failed to execute graph",
        "The DSP could not run the graph.",
        remedies.BISECT,
    ),
    Signature(
        "delegate-failed",
        r"failed: failed to prepare graph",
        "The Hexagon delegate accepted nodes that the DSP then could not prepare.",
        remedies.BISECT,
    ),
)

HARMLESS = (
    r"failed to set rpc polling time",
    r"failed to set powerconfig with error 0x32ce",
    r"caching in (?:restore|save) mode",
    r"loaded lib[ac]dsprpc\.so",
)
