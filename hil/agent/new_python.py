"""Turns a job's child into a new Python process. A fork of the agent may have the runtime loaded already."""

import json
import os
import sys
from typing import NoReturn

from hil.protocol.codec import decode, encode
from hil.protocol.files import blobs_in, local_path
from hil.protocol.job import Job

_BUNDLE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def hand_over(job: Job, cache_dir: str, pipe: int) -> NoReturn:
    """The new process calls `hil.agent.job.resume`, and keeps this one's id, log and lifeline."""
    path = os.path.join(cache_dir, f"job.{os.getpid()}")
    with open(path, "w+", encoding="utf-8") as file:
        os.unlink(path)
        json.dump([encode(job), [local_path(blob) for blob in blobs_in(job)], cache_dir, pipe], file)
        file.seek(0)
        for descriptor in (file.fileno(), pipe):
            os.set_inheritable(descriptor, True)
        code = f"import sys; sys.path[0] = {_BUNDLE!a}; from hil.agent.job import resume; resume({file.fileno()})"
        os.execv(sys.executable, [sys.executable, "-u", "-c", code])


def take_over(descriptor: int) -> tuple[Job, str, int]:
    """What `hand_over` was given."""
    with open(descriptor, encoding="utf-8") as file:
        encoded, paths, cache_dir, pipe = json.load(file)
    job = decode(Job, encoded)
    for blob, path in zip(blobs_in(job), paths):
        object.__setattr__(blob, "source", path)
    return job, cache_dir, pipe
