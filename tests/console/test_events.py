import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.lab.transports.console import kernel_events

TROUBLE = {
    "[  81.2] Kernel panic - not syncing: sysrq triggered crash": "panic",
    "[  12.1] Internal error: Oops: 0000000096000004 [#1] PREEMPT SMP": "oops",
    "Unable to handle kernel NULL pointer dereference at virtual address 0000000000000008": "oops",
    "watchdog: BUG: soft lockup - CPU#1 stuck for 22s! [python3:412]": "lockup",
    "INFO: task python3:412 blocked for more than 120 seconds.": "lockup",
    "[galcore]: GPU[1] hang, automatic recovery.": "npu-hang",
    "[galcore]: NP[0] hang, automatic recovery.": "npu-hang",
    "[galcore]: Stop driver to keep scene.": "npu-hang",
    "neutron 4ab00004.imx95-neutron: failed: neutron is not ready, timeout": "npu-hang",
    "remoteproc remoteproc2: crash detected in cdsp: type fatal error": "npu-hang",
    "remoteproc remoteproc2: crash detected in a300000.remoteproc: type fatal error": "npu-hang",
    "remoteproc remoteproc1: crash detected in 32300000.remoteproc-cdsp: type watchdog": "npu-hang",
    "Out of memory: Killed process 412 (python3)": "out-of-memory",
    "U-Boot SPL 2024.04-lf_v2024.04 (Jun 01 2025)": "reboot",
    "[    0.000000] Booting Linux on physical CPU 0x0000000000 [0x412fd050]": "reboot",
}
NORMAL = [
    "remoteproc remoteproc0: crash detected in adsp: type watchdog",
    "remoteproc remoteproc0: crash detected in 17300000.remoteproc: type fatal error",
    "remoteproc remoteproc1: crash detected in 4080000.remoteproc: type fatal error",
    "remoteproc remoteproc3: crash detected in wpss: type fatal error",
    "Galcore version 6.4.11.p2.745085",
    "remoteproc remoteproc0: remote processor neutron-rproc is now up",
    "remoteproc remoteproc0: stopped remote processor neutron-rproc",
    "Kernel command line: console=ttyLP0 panic=5 oops=panic",
    "root@imx95evk:~# strings u-boot.bin | grep U-Boot 2024.04",
    "",
]


@pytest.mark.parametrize(("line", "kind"), TROUBLE.items())
def test_trouble_is_recognised(line, kind):
    (event,) = kernel_events(f"before\r\n{line}\r\nafter")
    assert (event.kind, event.line) == (kind, line)


@given(st.lists(st.sampled_from([*TROUBLE, *NORMAL])))
def test_each_kind_is_reported_once_in_order_and_normal_lines_never(lines):
    kinds = [TROUBLE[line] for line in lines if line in TROUBLE]
    assert [event.kind for event in kernel_events("\n".join(lines))] == list(dict.fromkeys(kinds))
