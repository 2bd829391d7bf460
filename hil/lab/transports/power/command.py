"""Power through shell commands on the host, such as uhubctl or a PDU's client."""

import os
import signal
import subprocess
import tempfile


def switch(command: str, timeout_s: float) -> None:
    # A file, not a pipe: the command may leave a daemon behind that keeps its output open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        try:
            status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise OSError(f"`{command}` did not finish within {timeout_s:g} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if status:
            output.seek(0)
            said = output.read().decode(errors="replace").strip()[-500:]
            raise OSError(f"`{command}` exited with status {status}: {said or 'no output'}")
