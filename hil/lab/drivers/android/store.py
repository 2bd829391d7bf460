"""Files on the device, cached by content within a size bound."""

import shlex
from collections.abc import Iterable

from hil.lab.drivers.android.device import Device
from hil.lab.faults import Unfit
from hil.protocol.files import Blob


class DeviceStore:
    def __init__(self, device: Device, workdir: str, limit_bytes: int) -> None:
        self._device = device
        self._folder, self._named = f"{workdir}/cache", f"{workdir}/named"
        self._limit_bytes = limit_bytes

    def path(self, blob: Blob) -> str:
        return f"{self._folder}/{blob.sha256}"

    def provide(self, blobs: Iterable[Blob]) -> None:
        needed = {blob.sha256: blob for blob in blobs}
        sizes = self._sizes()
        missing = [blob for name, blob in needed.items() if sizes.get(name) != blob.size]
        excess = sum(sizes.values()) + sum(blob.size for blob in missing) - self._limit_bytes
        evicted = []
        for name in sizes:
            if name not in needed and (excess > 0 or name.endswith(".part")):
                evicted.append(name)
                excess -= sizes[name]
        if evicted:
            self._in_folder(f"rm -f {shlex.join(evicted[:500])}")
        for blob in missing:
            if complaint := self._device.write(self.path(blob), blob.read(), 0o755):
                raise Unfit(f"cannot store {blob.name or 'an input'} ({complaint}). Free some space on the device.")

    def provide_by_name(self, blob: Blob) -> str:
        """Gives a link with the file's own name, by which a library may be known."""
        self.provide([blob])
        link = f"{self._named}/{blob.sha256}/{blob.name}"
        folder, linking = shlex.quote(link.rpartition("/")[0]), shlex.join(["ln", "-sf", self.path(blob), link])
        if complaint := self._device.text(f"(mkdir -p {folder} && {linking}) 2>&1"):
            raise Unfit(f"cannot store {blob.name} ({complaint.strip()}). Free some space on the device.")
        return link

    def _sizes(self) -> dict[str, int]:
        """Oldest first."""
        rows = [line.split() for line in self._in_folder("stat -c '%Y %s %n' *").splitlines()]
        return {row[2]: int(row[1]) for row in sorted(rows) if len(row) == 3 and row[1].isdecimal()}

    def _in_folder(self, command: str) -> str:
        folder = shlex.quote(self._folder)
        return self._device.text(f"mkdir -p {folder} && cd {folder} && {command}")
