"""Power through shell commands on the host, such as uhubctl or a PDU's client."""

import os
import signal
import subprocess
import tempfile

from hil.lab.transports.power.switch import PowerSwitch, State


class CommandSwitch(PowerSwitch):
    def switch(self, state: State) -> None:
        command: str = getattr(self.config, state)
        # A file, not a pipe: the command may leave a daemon behind that keeps its output open.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            try:
                status = process.wait(self.config.timeout_s)
            except subprocess.TimeoutExpired:
                raise OSError(f"`{command}` did not finish within {self.config.timeout_s:g} s") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if status:
                output.seek(0)
                said = output.read().decode(errors="replace").strip()[-500:]
                raise OSError(f"`{command}` exited with status {status}: {said or 'no output'}")
