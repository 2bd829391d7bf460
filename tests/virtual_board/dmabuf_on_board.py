"""Runs on the virtual board, for test_dmabuf.py, and prints what it saw."""

import json
import os
import subprocess

from hil.runtime.dmabuf import Camera, DmaBufError, DmaBuffer, allocate
from hil.runtime.dmabuf.formats import FORMATS

WIDTH, HEIGHT = 320, 180


def allocated():
    with allocate(5000) as buffer, DmaBuffer(buffer.fileno()) as imported:
        with buffer.writing() as view:
            view[4999:5005] = b"shared"
        with imported.reading() as view:
            return {"exporter": imported.exporter, "size": buffer.size, "through_import": str(view[4999:5005], "ascii")}


def colour_bars(buffers, format=FORMATS["rgb"]):
    with Camera("/dev/video0", WIDTH, HEIGHT, format.v4l2, buffers) as camera, camera.frame(60) as index:
        with camera.buffers[index].reading() as view:
            row = format.unpack(bytes(view[(HEIGHT - 1) * camera.stride : HEIGHT * camera.stride]))
        bars = [row[3 * x : 3 * x + 3].hex() for x in range(WIDTH // 16, WIDTH, WIDTH // 8)]
        return {"exporter": camera.buffers[index].exporter, "bars": bars}


def both_ways():
    return {"exported": colour_bars(3), "imported": colour_bars([allocate(WIDTH * HEIGHT * 3) for _ in range(3)])}


def multiplanar():
    """The only API that the i.MX capture drivers have."""
    reload = "rmmod vivid && insmod /modules/*-vivid.ko n_devs=1 node_types=0x1 multiplanar="
    subprocess.run(f"{reload}2", shell=True, check=True)
    try:
        return both_ways()
    finally:
        subprocess.run(f"{reload}1", shell=True, check=True)


def refusal(action):
    try:
        action()
    except DmaBufError as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


def unprivileged():
    os.seteuid(65534)
    try:
        return refusal(lambda: allocate(1))
    finally:
        os.seteuid(0)


descriptors = len(os.listdir("/proc/self/fd"))
seen = {
    "allocated": allocated(),
    "single_plane": both_ways(),
    "multiplanar": multiplanar(),
    "odd_size": refusal(lambda: Camera("/dev/video0", 33, 17)),
    "blue_bar": {name: colour_bars(3, each)["bars"][6] for name, each in FORMATS.items() if each.is_packed_rgb},
    "unprivileged": unprivileged(),
}
with open("/proc/self/maps") as maps:
    mappings = maps.read().count("dmabuf:")
seen["left_over"] = {"descriptors": len(os.listdir("/proc/self/fd")) - descriptors, "mappings": mappings}
print(json.dumps(seen))
