"""Times each op with LiteRT's own profiler, and hands the events on as TFLite's would give them."""

from collections.abc import Callable
from ctypes import c_void_p
from itertools import zip_longest

from hil.runtime.litert import abi
from hil.runtime.litert.chain import ChainWatcher
from hil.runtime.litert.library import LiteRt
from hil.runtime.profiler import Profiler


def profile_run(
    run: Callable[[], int], library: LiteRt, compiled: c_void_p, watcher: ChainWatcher, profiler: Profiler
) -> int:
    native = library.get("CompiledModelGetProfiler", compiled)
    library.call("StartProfiler", native)  # which forgets the last run's events
    status = run()
    events = (abi.ProfiledEvent * library.count("GetNumProfilerEvents", native))()
    library.call("GetProfilerEvents", native, len(events), events)
    ledger = watcher.ledger
    partitions = {(index, each.node): each for index in watcher.graphs for each in ledger.plan(index).partitions}
    for event, following in zip_longest(events, events[1:]):
        name, node = event.tag, event.node
        if event.type == abi.OP_EVENT and (partition := partitions.get((event.subgraph, node))):
            # The GPU times its own kernels by running them again, and its partition's time includes that.
            if ledger.owner(partition) == "gpu" and following and following.type in abi.DELEGATE_EVENTS:
                continue
            name = partition.kernel.encode()  # every opaque delegate is called DELEGATE here
        elif event.type == abi.OP_EVENT and event.subgraph in watcher.graphs:
            node = watcher.graphs[event.subgraph].in_model([node])[0]
        elif event.type not in abi.DELEGATE_EVENTS:
            continue
        profiler._record(name, event.elapsed_us, node, event.subgraph)
    return status
