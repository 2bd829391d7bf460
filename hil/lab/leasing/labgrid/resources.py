"""Turn a place's resources, as `labgrid-client env` prints them, into ways to reach the board."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from hil.errors import LabFault
from hil.lab.leasing.broker import BoardAccess
from hil.lab.leasing.labgrid.client import LabgridClient, LabgridError
from hil.lab.transports.console import SerialConfig
from hil.lab.transports.ssh_config import SshConfig, SshLogin

_POWER_ENDINGS = ("PowerPort", "PDUDaemonPort", "SysfsGPIO")


def access_to(client: LabgridClient, place: str, login: SshLogin) -> BoardAccess:
    return parse_access(place, client.call("--place", place, "env"), login, partial(_cycle, client, place))


def _cycle(client: LabgridClient, place: str) -> None:
    """labgrid itself refuses when the place has stopped being ours."""
    try:
        client.call("--place", place, "power", "cycle")
    except LabgridError as error:
        raise LabFault(str(error)) from None


def parse_access(place: str, env: str, login: SshLogin, power_cycle: Callable[[], None]) -> BoardAccess:
    try:
        resources: dict[str, Any] = {}
        for entry in reversed(YAML(typ="safe", pure=True).load(env)["targets"][place]["resources"]):
            resources |= entry  # the first of each class wins
        if "NetworkService" not in resources:
            raise LabgridError(f"the place {place} has no NetworkService. Export one with the board's SSH address.")
        ssh = _ssh(resources["NetworkService"], login)
        port = resources.get("NetworkSerialPort", {})
        serial = _serial(port, ssh) if port.get("port") else None  # an adapter that is unplugged has none
    except (YAMLError, ValidationError, KeyError, TypeError) as error:
        raise LabgridError(
            f"the resources of the place {place} are not usable ({type(error).__name__}). "
            f"Check `labgrid-client -p {place} show`."
        ) from None
    return BoardAccess(ssh, serial, power_cycle if any(name.endswith(_POWER_ENDINGS) for name in resources) else None)


def _ssh(service: dict[str, Any], login: SshLogin) -> SshConfig:
    exported = {"user": service.get("username"), "password": service.get("password") or None}
    given = {key: value for key, value in login if value is not None}
    return SshConfig.model_validate({"host": service["address"], "port": service.get("port"), **exported, **given})


def _serial(port: dict[str, Any], ssh: SshConfig) -> SerialConfig:
    host = f"[{port['host']}]" if ":" in port["host"] else port["host"]
    address = f"{host}:{port['port']}"
    url = f"socket://{address}" if port.get("protocol") == "raw" else f"rfc2217://{address}?ign_set_control"
    return SerialConfig.model_validate(
        {"url": url, "baud": port.get("speed"), "user": ssh.user, "password": ssh.password}
    )
