"""Each invoke of a latency job."""

from statistics import median

from hil.drawing import svg
from hil.drawing.chart import Chart, ticks
from hil.protocol.timing import LatencyMeasurement
from hil.text import milliseconds

_MOST_DOTS = 600


def plot(title: str, stamp: str, measured: LatencyMeasurement) -> str:
    series = [("", measured.samples_ms, svg.BLUE), ("on the CPU: ", measured.cpu_samples_ms, svg.ORANGE)]
    series = [one for one in series if one[1]]
    # One stall would flatten the rest, so the slowest few are drawn at the top edge.
    top = max(min(max(times), 3 * median(times)) for _, times, _ in series)
    chart = Chart("invoke", ticks(max(len(times) for _, times, _ in series), whole=True), "ms", ticks(top * 1.05))
    parts, legend = [], []
    for name, times, colour in series:
        parts.append(chart.dots(list(enumerate(times, 1))[:: len(times) // _MOST_DOTS + 1], colour, 4))
        parts.append(chart.level(median(times), colour))
        legend.append((f"{name}median {milliseconds(median(times))}, slowest {milliseconds(max(times))}", colour))
    return chart.document(title, stamp, legend, parts)
