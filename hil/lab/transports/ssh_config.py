"""The `ssh` key of a board. Apart from the transport, so that reading an inventory does not import fabric."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator, model_validator

from hil.config import HostPath, Strict, secrets
from hil.config.fields import problem_at

_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>[^\s:/]+)@)?"
    r"(?:\[(?P<bracketed>[\w:.%]+)\]|(?P<name>\w[\w.-]*)|(?P<ipv6>[0-9a-f]*:[0-9a-f]*:[\w:.%]*$))"
    r"(?::(?P<port>\d+))?/?",
    re.IGNORECASE,
)


class SshLogin(Strict):
    """All but the address."""

    user: str | None = None
    key: HostPath | None = None
    password: str | None = Field(default=None, repr=False)
    passphrase: str | None = Field(default=None, repr=False)
    known_hosts: HostPath | None = None
    check_host_key: bool = True
    jump: "SshConfig | None" = None

    @field_validator("password", "passphrase")
    @classmethod
    def _keep_secret(cls, value: str) -> str:
        secrets.register(value)
        return value


class SshConfig(SshLogin):
    """What is left out comes from ~/.ssh/config, and then from SSH's usual defaults."""

    short_form: ClassVar[str | None] = "host"

    host: str
    port: Annotated[int, Field(ge=1, le=65535)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _split_address(cls, data: Any) -> Any:
        data = {"host": data} if isinstance(data, str) else data
        if not isinstance(data, Mapping) or not isinstance(data.get("host"), str):
            return data
        match = _ADDRESS.fullmatch(data["host"].strip())
        if not match:
            raise problem_at("host", "expected HOST, USER@HOST or USER@HOST:PORT. A password has a key of its own.")
        parts = {key: match[key] for key in ("user", "port") if match[key]}
        for key, value in parts.items():
            if data.get(key) is not None and str(data[key]) != value:
                raise problem_at(key, f"'host' names another {key}. Keep one of them.")
        return {**data, **parts, "host": match["bracketed"] or match["name"] or match["ipv6"]}

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")
