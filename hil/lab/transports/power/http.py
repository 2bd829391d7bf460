"""Power through a relay or smart plug with a web interface."""

import base64
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from hil.lab.transports.power.config import HttpRelay, PowerConfig
from hil.lab.transports.power.switch import PowerSwitch, State


class HttpSwitch(PowerSwitch):
    """Talks to the relay itself: no proxy from the environment and no redirect gets to see the password."""

    def __init__(self, config: PowerConfig, relay: HttpRelay) -> None:
        super().__init__(config)
        self._relay = relay

    def switch(self, state: State) -> None:
        relay = self._relay
        address, body = (relay.on, relay.on_body) if state == "on" else (relay.off, relay.off_body)
        url = urlsplit(address)
        headers = {} if body is None else {"Content-Type": relay.content_type}
        if relay.user is not None:
            login = f"{relay.user}:{relay.password.get_secret_value() if relay.password else ''}"
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            connection = connect(url.netloc, timeout=self.config.timeout_s)
            try:
                connection.request(relay.method, target, None if body is None else body.encode(), headers)
                answer = connection.getresponse()
            finally:
                connection.close()
        except (OSError, HTTPException, UnicodeError) as error:
            raise OSError(f"no answer from the relay {url.netloc} ({error})") from error
        if not 200 <= answer.status < 300:
            raise OSError(f"the relay {url.netloc} answered {answer.status} {answer.reason}")
