"""Power through a relay or smart plug with a web interface."""

import base64
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from hil.lab.transports.power.config import HttpRelay, PowerState


def switch(relay: HttpRelay, state: PowerState, timeout_s: float) -> None:
    """Talks to the relay itself: no proxy from the environment and no redirect gets to see the password."""
    address, body = (relay.on, relay.on_body) if state == "on" else (relay.off, relay.off_body)
    url = urlsplit(address)
    headers = {} if body is None else {"Content-Type": relay.content_type}
    if relay.user is not None:
        login = f"{relay.user}:{relay.password.get_secret_value() if relay.password else ''}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    try:
        with closing(connect(url.netloc, timeout=timeout_s)) as connection:
            connection.request(relay.method, target, None if body is None else body.encode(), headers)
            answer = connection.getresponse()
    except (OSError, HTTPException, UnicodeError) as error:
        raise OSError(f"no answer from the relay {url.netloc} ({error})") from error
    if not 200 <= answer.status < 300:
        raise OSError(f"the relay {url.netloc} answered {answer.status} {answer.reason}")
