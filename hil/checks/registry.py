"""Every check, by the name that suites and markers use.

A check is a module with `judge(expectation, observation) -> Verdict`. One that needs a job of its own also has
`job(expectation, base, model) -> Job`.
"""

from types import ModuleType

from hil.checks import delegation, latency, ops_resolved, parity, stability, thread_scaling, zero_copy

# These always run, and share one job.
ALWAYS: dict[str, ModuleType] = {"ops_resolved": ops_resolved, "delegation": delegation, "parity": parity}
ON_REQUEST: dict[str, ModuleType] = {
    "thread_scaling": thread_scaling,
    "latency": latency,
    "stability": stability,
    "zero_copy": zero_copy,
}
CHECKS = ALWAYS | ON_REQUEST
