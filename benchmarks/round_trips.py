"""What a distant board costs: round trips for each warm case, and whether any model crosses the link twice."""

from contextlib import closing
from itertools import cycle, islice

from benchmarks.rows import Row, at_most, figure
from benchmarks.slow_link import SlowLink
from benchmarks.workspace import case, public_model, workspace

MODELS = ("vww96_int8", "resnet8_float")
ROUND_TRIP_S = 0.05


def measure(small: bool = False) -> list[Row]:
    models = [public_model(name) for name in MODELS]
    more = 10 if small else 98
    with workspace() as space, closing(SlowLink(space.server.port, ROUND_TRIP_S)) as link:
        few, many = (space.suite(str(n), list(map(case, islice(cycle(models), len(models) + n)))) for n in (0, more))
        sent = []
        for suite in (few, many):  # each on a board that has nothing yet
            space.inventory({"board": space.board(suite.stem, ssh={**space.server.ssh, "port": link.port})})
            link.bytes_to_server = 0
            space.hil(suite)
            sent.append(link.bytes_to_server)
        seconds, trips = [], []
        for suite in (few, many):
            before = link.round_trips
            seconds.append(space.hil(suite))
            trips.append(link.round_trips - before)
    smallest = min(model.stat().st_size for model in models)
    extra = sent[1] - sent[0]
    return [
        figure("One more warm case with 50 ms a round trip", 1000 * (seconds[1] - seconds[0]) / more, "ms"),
        at_most("Round trips for each warm case", (trips[1] - trips[0]) / more, "round trips", 2),
        figure(
            f"Sent for {more} further cases of the same models",
            extra / 1000,
            "kB",
            f"less than one model, {smallest / 1000:.0f}",
            extra < smallest,
        ),
    ]
