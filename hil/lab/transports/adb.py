"""Boards behind adb."""

from pydantic import Field

from hil.config import BoardPath, Push, Strict


class AdbConfig(Strict):
    short_form = "serial"

    serial: str = Field(pattern=r"^[^-\s]\S*$")  # as `adb devices` lists it; HOST:PORT is connected first
    server_port: int | None = Field(default=None, gt=0, lt=65536)  # of an adb server other than the default one
    benchmark_model: BoardPath | None = None  # makes this an Android device, which has no Python
    libraries: tuple[Push, ...] = ()  # for Android: what delegates open by name, such as QNN's backends and skels
