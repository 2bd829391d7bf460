"""Runs jobs for the tests, each in a forked child, under whichever Python starts it. Needs no agent and no numpy."""

import ctypes
import os
import pickle
import signal
import sys
import tempfile

from hil.agent.tasks import execute, infer  # noqa: F401 - imported once, before the forks


class Recorder:
    def __init__(self, file, job, cache_dir):
        self._file, self._job, self.cache_dir = file, job, cache_dir

    def phase(self, name, timeout_s=None):
        signal.setitimer(signal.ITIMER_REAL, timeout_s or self._job.timeout_s)
        self.report(phase=name)

    def report(self, **evidence):
        pickle.dump(evidence, self._file)
        self._file.flush()


def child(job, recorder, log):
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
    os.environ.update(job.env)
    try:
        execute(job, recorder)
    except Exception as error:
        recorder.report(status="failed", error=str(error) if isinstance(error, RuntimeError) else repr(error))
        recorder.report(error_reason=getattr(error, "reason", None))
    ctypes.CDLL(None).fflush(None)
    sys.stderr.flush()
    os._exit(0)


def run(job, cache_dir):
    with tempfile.TemporaryFile() as reports, tempfile.TemporaryFile() as log:
        pid = os.fork()
        if pid == 0:
            child(job, Recorder(reports, job, cache_dir), log)
        ended_by = os.WTERMSIG(os.waitpid(pid, 0)[1])
        fields = {"status": "timeout" if ended_by == signal.SIGALRM else "crashed"} if ended_by else {}
        end = reports.seek(0, os.SEEK_END)
        reports.seek(0)
        while reports.tell() < end:
            fields.update(pickle.load(reports))
        log.seek(0)
        return {**fields, "log": log.read().decode(errors="replace")}


if __name__ == "__main__":
    for module in sys.argv[1:]:
        __import__(module)
    while sys.stdin.buffer.peek():
        pickle.dump(run(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
