"""The inventory's `serial:` key."""

from importlib.util import find_spec
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, field_validator

from hil.config import Strict
from hil.config.fields import Password


class SerialConfig(Strict):
    short_form = "url"

    url: str = Field(min_length=1)  # a device, or any pyserial URL
    baud: PositiveInt = 115200
    user: str = "root"
    password: Password | None = None

    @field_validator("url")
    @classmethod
    def _names_a_port(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme in ("socket", "rfc2217") and not (parts.hostname and parts.port):
            raise ValueError(f"write the address as {parts.scheme}://HOST:PORT")
        if "://" in url and not (parts.scheme.isalnum() and find_spec(f"serial.urlhandler.protocol_{parts.scheme}")):
            raise ValueError(
                "pyserial has no such kind of URL. Write a device, socket://HOST:PORT or rfc2217://HOST:PORT"
            )
        return url
