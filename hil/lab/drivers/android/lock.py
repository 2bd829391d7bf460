"""The lock on the device itself, which keeps a second controller from disturbing a measurement."""

import shlex
import time

from hil.lab.drivers import LockRequest
from hil.lab.faults import BoardBusy, LinkLost, NoAccess
from hil.lab.transports import Channel, Transport

# A symbolic link is made in one step, and says who made it. Its shell lives for as long as our connection.
_SCRIPT = """
mkdir -p {folder} && cd {folder} && [ -w . ] || {{ echo unwritable; exit; }}
boot=$(cat /proc/sys/kernel/random/boot_id)
held=$(readlink lock); pid=${{held#"$boot" }}; pid=${{pid%% *}}
[ "$held" ] && [ ! -d "/proc/$pid" ] && [ "$(readlink lock)" = "$held" ] && rm -f lock
ln -s "$boot $$ "{holder} lock 2>/dev/null || {{ echo "busy $(readlink lock)"; exit; }}
trap 'rm -f lock; exit' HUP TERM; echo locked; read _; rm -f lock
"""
_RETRY_S = 0.5


def take_lock(transport: Transport, folder: str, claim: LockRequest, link_s: float) -> Channel | None:
    """Closing the channel frees it. There is none if the hold that lends the device has the lock."""
    holder = " ".join(claim.holder.split())[:200].rstrip()
    script = _SCRIPT.format(folder=shlex.quote(folder), holder=shlex.quote(holder))
    deadline = time.monotonic() + claim.wait_s
    while True:
        channel = transport.start(script)
        if (answer := _line(channel, link_s)) == "locked":
            return channel
        channel.close()
        if answer == "unwritable":
            raise NoAccess(f"cannot write to {folder}. Set 'workdir' to a folder under /data/local/tmp.")
        if not answer.startswith("busy"):
            raise LinkLost(f"adb lost the device: {channel.errors().strip()[-300:] or 'no answer'}")
        other = answer.split(" ", 3)[-1]
        if claim.lent and other == holder:
            return None
        if time.monotonic() >= deadline:
            raise BoardBusy(f"another controller still has it: {other}. Wait longer, or stop that run.")
        time.sleep(_RETRY_S)


def _line(channel: Channel, timeout_s: float) -> str:
    try:
        return channel.receive(timeout_s).decode(errors="replace").strip()
    except TimeoutError:
        return ""
