"""Linux, Android and the dynamic loader."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import LogSignature, Role

_DEVICE = r"(?P<node>/dev/(?:[\w-]+/)?[\w-]+(?:,[\w-]+)?)(?![\w/-])"
_NOT_OPENCL = "(?!libopencl)"  # the GPU delegate tries several names and then OpenGL, and says so if all fail
_REBUILD = "Use a build of the library that was made for this BSP."

SIGNATURES = (
    LogSignature(
        "permission-denied",
        _DEVICE + r".{0,80}(?:permission denied|operation not permitted|errno[ =:]+13\b)",
        "This user may not open {node}.",
        remedies.PERMISSION,
        Role.SETUP,
    ),
    LogSignature(
        "permission-denied",
        r"(?:permission denied|operation not permitted).{0,80}?" + _DEVICE,
        "This user may not open {node}.",
        remedies.PERMISSION,
        Role.SETUP,
    ),
    LogSignature(
        "permission-denied",
        r"avc: +denied .{0,200}?(?P<node>[ac]dsprpc|fastrpc|qdsp|kgsl|dma_?heap|dmabuf)(?!.{0,300}permissive=1)",
        "SELinux keeps this process away from {node}.",
        "Run it from a domain that may use the accelerator, such as the adb shell, or change the policy.",
        Role.SETUP,
    ),
    LogSignature(
        "permission-denied",
        r"(?:[ac]dsprpc|fastrpc|apps_dev_init|rpcmem).{0,160}permission denied",
        "This user may not open the DSP's device or its memory heap.",
        remedies.PERMISSION,
        Role.SETUP,
    ),
    LogSignature(
        "permission-denied",
        r"\bdevice\b.{0,80}permission denied",
        "The program may not open the accelerator's device.",
        remedies.PERMISSION,
    ),
    LogSignature(
        "library-missing",
        rf"{_NOT_OPENCL}(?P<library>\blib[\w.+-]{{1,80}}): cannot open shared object file",
        "{library} is not installed, or not on the library path.",
        remedies.INSTALL_LIBRARY,
        Role.SETUP,
    ),
    LogSignature(
        "library-missing",
        rf"dlopen failed: library \x22{_NOT_OPENCL}(?P<library>[^\x22\n]{{1,200}})\x22 not found",
        "{library} is not installed, or not on the library path.",
        remedies.INSTALL_LIBRARY,
        Role.SETUP,
    ),
    LogSignature(
        "library-missing",
        r"wrong elf class|invalid elf header",
        "A library was built for another architecture, or is damaged.",
        "Use the build for this board.",
        Role.SETUP,
    ),
    LogSignature(
        "version-mismatch",
        r"(?:undefined symbol: |cannot locate symbol \x22)(?P<symbol>\w+)",
        "A library needs {symbol}, which those on the board lack.",
        _REBUILD,
        Role.SETUP,
    ),
    LogSignature(
        "version-mismatch",
        r"version .(?P<version>(?:glibc|glibcxx|cxxabi)_[\d.]+). not found",
        "A library needs {version}, and the board's is older.",
        _REBUILD,
        Role.SETUP,
    ),
    LogSignature(
        "descriptor-leak",
        r"too many open files",
        "The process ran out of file descriptors.",
        "Find what leaves them open with the `stability` check. A higher limit only delays this.",
    ),
    LogSignature(
        "out-of-memory",
        r"out of memory: kill|invoked oom-killer|std::bad_alloc|cannot allocate memory|cma.{0,40}alloc failed",
        "Memory ran out.",
        remedies.OUT_OF_MEMORY,
    ),
    LogSignature(
        "kernel-fault",
        r"kernel panic - not syncing|internal error: (?:oops|synchronous external abort)|serror interrupt on cpu"
        r"|unable to handle kernel|kernel bug at",
        "The kernel hit a fault of its own.",
        "Reboot the board, and send the trace to the maker of the driver that it names.",
        fatal=True,
    ),
    LogSignature(
        "kernel-fault",
        r"soft lockup - cpu|hard lockup on cpu|self-detected stall|detected stalls on cpu",
        "A core stayed stuck in the kernel.",
        "Reboot the board, and send the trace to the maker of the driver that it names.",
        fatal=True,
    ),
    LogSignature(
        "hang",
        r"task (?P<task>\S{1,40}) blocked for more than \d+ seconds",
        "{task} is stuck waiting inside the kernel.",
        "Check that driver and firmware match this kernel, and reboot the board.",
        Role.SYMPTOM,
    ),
    LogSignature(
        "thermal-slowdown",
        r"critical temperature reached|temperature too high|cpu clock throttled",
        "The board overheated.",
        "Fit a heat sink or a fan, or lower the load.",
    ),
    LogSignature(
        "crash",
        r"(?P<place>[\w.]{1,60}:\d+): [^\n]{0,300}assertion .(?P<condition>[^\n]{1,120}?). failed",
        "The process aborted on the assertion `{condition}` at {place}.",
        remedies.CRASH,
        Role.SYMPTOM,
    ),
    LogSignature(
        "crash",
        r"\b(?P<place>[\w.]{1,60}:\d+)\] check failed: (?P<condition>[^\n]{1,200})",
        "The process aborted on a check at {place}: {condition}",
        remedies.CRASH,
        Role.SYMPTOM,
    ),
    LogSignature(
        "crash",
        r"(?:abort message: |\bwhat\(\): {1,2})(?P<why>[^\n]{1,200})",
        "The process aborted: {why}",
        remedies.CRASH,
        Role.SYMPTOM,
    ),
    LogSignature(
        "crash",
        r"segmentation fault|sigsegv|segfault at",
        "The process died of a bad memory access.",
        remedies.CRASH,
        Role.SYMPTOM,
    ),
    LogSignature(
        "crash",
        r"sig(?:abrt|bus|ill|fpe)\b|\(core dumped\)|illegal instruction|terminate called|(?m:^aborted$)",
        "The process was ended by a fatal signal.",
        remedies.CRASH,
        Role.SYMPTOM,
    ),
)

# A stack trace, as Abseil, Android, gdb and Java print it. A function's name may read like an error.
FRAME = (
    r"@ +(?:0x[0-9a-f]{4}|\.\.\. and)|#\d+ +(?:pc |0x[0-9a-f]{4})"
    r"|\bat [\w.$<>]{1,200}\([\w.: ]{1,80}\)$|stack trace: \*\*\*"
)
