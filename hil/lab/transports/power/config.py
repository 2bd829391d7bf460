"""The inventory's `power:` key."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from hil.config import Strict
from hil.config.fields import Password

PowerState = Literal["on", "off"]


class HttpRelay(Strict):
    on: str
    off: str
    method: Literal["GET", "POST", "PUT"] = "GET"
    on_body: str | None = None
    off_body: str | None = None
    content_type: str = "text/plain"
    user: str | None = None
    password: Password | None = None

    @field_validator("on", "off")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("write a URL that starts with http:// or https://")
        if parts.username is not None:
            raise ValueError("give the login as `user` and `password`, not in the URL")
        return url


class PowerConfig(Strict):
    on: str | None = None  # shell commands on the host
    off: str | None = None
    http: HttpRelay | None = None
    qemu: str | None = None  # HOST:PORT of its QMP socket
    off_s: float = Field(default=3.0, ge=0, le=600)  # for the board's capacitors to drain
    timeout_s: float = Field(default=30.0, gt=0, le=3600)

    @field_validator("qemu")
    @classmethod
    def _is_address(cls, address: str | None) -> str | None:
        if address is not None and not ((parts := urlsplit(f"//{address}")).hostname and parts.port):
            raise ValueError("write the address of QEMU's QMP socket as HOST:PORT")
        return address

    @model_validator(mode="after")
    def _is_one_kind(self) -> "PowerConfig":
        if bool(self.on) != bool(self.off) or sum(map(bool, (self.on, self.http, self.qemu))) != 1:
            raise ValueError("give either both `on` and `off` (commands), or `http`, or `qemu`")
        return self
