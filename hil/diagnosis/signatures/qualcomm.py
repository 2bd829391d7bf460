"""QNN, the Hexagon delegate and FastRPC."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import LogSignature, Role
from hil.remoteproc import CDSP, CDSP_CRASH

_ONE_RELEASE = "Take the delegate, its interface or stub library and the skel from one SDK release."

SIGNATURES = (
    LogSignature(
        "version-mismatch",
        r"qnn (?:\w+ )?library version (?P<found>[\d.]{1,20}) is (?:mismatched|not supported)\. "
        r"the minimum supported version is (?P<needed>\d[\d.]{0,20}\d)",
        "A QNN library has the API version {found}, and this LiteRT needs {needed}.",
        "Install the QAIRT release that this LiteRT was built with, and take every libQnn*.so and skel from it.",
        Role.SETUP,
    ),
    LogSignature(
        "version-mismatch",
        r"qairt sdk v[\d.]{1,20} is not supported|unable to find a valid (?:system )?interface",
        "The QNN libraries are of another release than the program that loads them.",
        _ONE_RELEASE,
        Role.SETUP,
    ),
    LogSignature(
        "version-mismatch",
        r"unsupported context binary version|using newer context binary on old sdk"
        r"|can't read future blob",
        "The compiled context in the model is not one that the device's QNN reads.",
        remedies.COMPILE_FOR_DEVICE,
        Role.SETUP,
    ),
    LogSignature(
        "wrong-target",
        r"request feature (?:arch|vtcm size) with value \d+ unsupported",
        "The compiled context was made for another Hexagon version than this chip's.",
        remedies.COMPILE_FOR_DEVICE,
    ),
    LogSignature(
        "float-on-integer-npu",
        r"socmodel doesn't support fp16",
        "The HTP of this chip has no float16, so it runs only quantised models.",
        remedies.QUANTISE,
    ),
    LogSignature(
        "dsp-unavailable",
        r"unsupported snapdragonmodel|no snapdragon soc detected",
        "This release of QNN does not know the chip.",
        "Use a QAIRT release that lists this SoC, with the backend that suits it: `htp`, or `dsp` before Hexagon V68.",
    ),
    LogSignature(
        "dsp-unavailable",
        r"untrusted app trying to offload to signed remote process",
        "The DSP refuses a signed protection domain to this process.",
        "Use an unsigned one: `htp_pd_session: unsigned` or `dsp_pd_session: unsigned`.",
    ),
    LogSignature(
        "dsp-unavailable",
        rf"can't start rproc {CDSP}",
        "The compute DSP's firmware did not boot.",
        "Check that the firmware under /lib/firmware/qcom is that of this board and kernel, and reboot.",
        Role.SETUP,
    ),
    LogSignature(
        "out-of-memory",
        r"failed to find available pd\b|fastrpc memory (?:failed to )?map.{0,80}(?:fail|error)"
        r"|failed to map weights buffer",
        "The DSP could not map the graph's memory.",
        "Load fewer models on the DSP at once, or use a smaller model or input.",
    ),
    LogSignature(
        "version-mismatch",
        r"incompatible versions between interface library and libhexagon_skel (?P<versions>-?\d+ vs -?\d+)",
        "The Hexagon interface library and its skel differ in version ({versions}).",
        _ONE_RELEASE,
        Role.SETUP,
    ),
    LogSignature(
        "version-mismatch",
        r"stub lib id mismatch|skel lib id mismatch|required library version mismatch",
        "The libraries on the CPU and on the DSP are of different releases.",
        _ONE_RELEASE,
        Role.SETUP,
    ),
    LogSignature(
        "dsp-unavailable",
        r"signature verif(?:y|ication)[\w ]{0,20} fail|(?:skel|\.so)\S{0,40} is (?:not |un)signed",
        "The DSP refuses a skel that is not signed for this device.",
        "Use an unsigned protection domain (`htp_pd_session: unsigned`), a signed skel, or a test signature.",
        needs=r"skel|rpc|dsp|hexagon",
    ),
    LogSignature(
        "dsp-unavailable",
        r"dynamic loading failed for (?:file:/+)?(?P<skel>[\w.+-]+)",
        "The DSP could not load {skel}: it is missing, unsigned or made for another chip.",
        remedies.SKEL,
        Role.GENERAL,
    ),
    LogSignature(
        "dsp-unavailable",
        r"(?:0x80000406|remote.handle[\w ]{0,20} failed).{0,80}?file:/+(?P<skel>[\w.+-]+)",
        "The DSP could not load {skel}: it is missing, unsigned or made for another chip.",
        remedies.SKEL,
        Role.GENERAL,
    ),
    LogSignature(
        "dsp-unavailable",
        r"failed to load (?:lib)?(?:hexagon_nn_)?skel|failed to create transport (?:instance|for device)",
        "QNN could not start its skel library on the DSP.",
        remedies.SKEL,
        Role.GENERAL,
    ),
    LogSignature(
        "dsp-unavailable",
        r"error(?: ?[=:] ?| code:? | )(?:14001|0x80000600)\b",
        "QNN could not open the DSP.",
        remedies.SKEL,
        Role.GENERAL,
    ),
    LogSignature(
        "dsp-unavailable",
        r"failed to load libhexagon_interface\.so|hexagon interface not available|function hexagon_\w+ is null",
        "The Hexagon delegate has no usable libhexagon_interface.so.",
        "Put libhexagon_interface.so, of the delegate's own release, on LD_LIBRARY_PATH.",
    ),
    LogSignature(
        "dsp-unavailable",
        r"failed to fetch hexagon nn version|hexagon_nn_config failed|failed: failed to init",
        "The Hexagon delegate could not reach hexagon_nn on the DSP.",
        remedies.SKEL,
        Role.GENERAL,
    ),
    LogSignature(
        "dsp-unavailable",
        r"hexagon delegate is not supported|could not create hexagon delegate|dsp unavailable",
        "The DSP cannot be used, so the model runs on the CPU.",
        "Install the Hexagon libraries and skels. Chips after Hexagon 690 need the QNN delegate instead.",
        Role.GENERAL,
    ),
    LogSignature(
        "dsp-unavailable",
        r"apps_dev_init(?: failed|\(domain\))|(?:fastrpc-[ac]dsp|adsprpc-smd)\S{0,12} .{0,40}no such (?:file|device)",
        "The DSP's device node could not be opened.",
        "Check that /dev/fastrpc-cdsp exists and that the DSP's firmware has booted.",
    ),
    LogSignature(
        "npu-fault",
        CDSP_CRASH,
        "The compute DSP crashed and the kernel restarted it.",
        "Check that delegate, skel and firmware are of one release, then run `hil bisect`.",
        fatal=True,
    ),
    LogSignature(
        "npu-fault",
        r"failed: failed to execute graph",
        "The DSP could not run the graph.",
        remedies.BISECT,
        Role.GENERAL,
    ),
    LogSignature(
        "delegate-failed",
        r"failed: failed to prepare graph",
        "The Hexagon delegate accepted nodes that the DSP then could not prepare.",
        remedies.BISECT,
        Role.GENERAL,
    ),
    LogSignature(
        "delegate-failed",
        r"could not create op: (?P<op>[\w:.]{0,80}\w)",
        "QNN accepted a node for which this chip's HTP has no kernel ({op}).",
        remedies.BISECT,
    ),
    LogSignature(
        "delegate-failed",
        r"failed to finalize (?:qnn )?graph|graph prepare failed|generated: could not create op",
        "QNN accepted nodes that it then could not compile.",
        remedies.BISECT,
        Role.GENERAL,
    ),
    LogSignature(
        "npu-fault",
        r"npu crashed\. ssr detected|ssr detected - you must"
        r"|(?:qnn|dsp).{0,60}(?:failed to execute graph|graph .{0,40}failed in execution)",
        "QNN compiled its graph, but the DSP could not run it.",
        "Read the kernel log for a crash of the DSP. Check that libraries, skel and firmware are of one release.",
    ),
    LogSignature(
        "delegate-failed",
        r"failed to (?:set up qnn manager|initialize qnn backend|create (?:qnn context|context from|device.handle))",
        "QNN could not be set up.",
        "Read QNN's own lines above that one, and run `hil doctor` to check its device and libraries.",
        Role.SYMPTOM,
    ),
)

# FastRPC tries several files and folders in turn, and logs each miss as an error.
MISLEADING = (
    r"open_shell failed|fopen(?:_\w+)? failed|falling back to fastrpc ioctl|log_config\.c|fastrpc_wait_for_secure",
    r"(?:fastrpc_enable_kernel_optimizations|remote_handle_control(?:_domain)?|fastrpc_get_cap) failed",
)

HARMLESS = (
    *MISLEADING,
    r"failed to validate op |qnn op validation failed|validateopconfig failed",  # the op stays on the CPU
    r"unexpected graphhtpsettings option|performance estimates unsupported",  # the compiler goes on
    r"this meta does not have alloc2 support",
    r"qnn (?:\w+ )?library version [\d.]+ is used",
    r"failed to set rpc polling time",
    r"failed to set powerconfig with error 0x32ce",
    r"caching in (?:restore|save) mode",
    r"loaded lib[ac]dsprpc\.so",
)
