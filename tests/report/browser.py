"""Headless Chromium, driven over its DevTools pipe. It can resolve no host name, and every request is noted."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import suppress

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)
_PATIENCE_S = 180  # on a crowded machine, Allure can take a minute to load


class Browser:
    def __init__(self, profile):
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        assert program, "Chromium is not installed. On Debian: apt-get install chromium"
        flags = [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        self._process = subprocess.Popen(
            # Chromium wants the pipe on descriptors 3 and 4.
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._received, self._calls, self._session = b"", 0, {}
        self.requests = []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = {"sessionId": self._call("Target.attachToTarget", flatten=True, **target)["sessionId"]}
        self._call("Network.enable")
        self._call("Audits.enable")  # for a fetch() that the page's own policy refused, which never becomes a request

    def close(self):
        with self._process, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def open(self, page, width=1280, height=900, scripts=True, fragment=""):
        self._call("Page.navigate", url="about:blank")  # or a change of the fragment alone would load nothing
        self.wait_for("location.href == 'about:blank'")
        self._call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.requests = []
        self._call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=width < 600
        )
        self._call("Page.navigate", url=page.as_uri() + fragment)
        self.wait_for(f"location.href.startsWith({json.dumps(page.as_uri())}) && document.readyState == 'complete'")

    def load(self, script):
        """Runs a script that leaves this document, and waits for the next."""
        self.evaluate(f"window.isOld = true; addEventListener('pagehide', () => window.isOld = false); {script}")
        self.wait_for("!window.isOld && document.readyState == 'complete'")

    @property
    def fetched(self):
        """All that the page asked for beyond itself."""
        return [url for url in self.requests[1:] if not url.startswith(("data:", "blob:"))]

    def evaluate(self, expression):
        return self._call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def wait_for(self, expression):
        deadline = time.monotonic() + _PATIENCE_S
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, f"never true: {expression}\n{self.evaluate('document.body.innerText')}"
            time.sleep(0.1)
        return value

    def text(self, once_it_has=""):
        return self.wait_for(f"document.body.innerText.includes({json.dumps(once_it_has)}) && document.body.innerText")

    def click(self, text):
        """The last, innermost element that starts with this text."""
        matches = f"e => e.textContent.trim().startsWith({json.dumps(text)}) && e.offsetParent"
        self.wait_for(f"(e => e && !e.click())([...document.querySelectorAll('body *')].filter({matches}).pop())")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def printed(self, path):
        """The text of a printout on A4."""
        path.write_bytes(base64.b64decode(self._call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"]))
        assert shutil.which("pdftotext"), "pdftotext is not installed. On Debian: apt-get install poppler-utils"
        done = subprocess.run(["pdftotext", "-raw", path, "-"], capture_output=True, text=True, check=True, timeout=60)
        return " ".join(done.stdout.split())

    def _call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._next()).get("id") != self._calls:
            if message.get("method") == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"][:200])
            elif message.get("method") == "Audits.issueAdded":
                refused = message["params"]["issue"]["details"].get("contentSecurityPolicyIssueDetails", {})
                self.requests += [refused["blockedURL"][:200]] if "blockedURL" in refused else []
        if method == "Runtime.evaluate" and "navigated" in message.get("error", {}).get("message", ""):
            return {"result": {}}  # The document went away under the script, so `wait_for` asks the next one.
        assert "result" in message, message
        return message["result"]

    def _next(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], _PATIENCE_S)[0], "Chromium does not answer"
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self._received += chunk
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)
