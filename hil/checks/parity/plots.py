"""The parity error plot, and a detector's boxes on its input. Both show the sample that is furthest off."""

import base64
import io
from collections.abc import Iterator, Sequence

import numpy as np

from hil.checks.parity.pictures import Detection, Difference, detections, differences
from hil.drawing import svg
from hil.drawing.chart import Chart, ticks
from hil.inputs.images import geometry, input_picture
from hil.protocol.files import InputTensor, Outputs

_MOST_BARS = 180
_PANEL = 380
_MOST_LABELLED = 6


def worst_difference(reference: Sequence[Outputs], outputs: Sequence[Outputs]) -> tuple[int, Difference] | None:
    pairs = list(enumerate(zip(reference, outputs, strict=False)))
    unequal = [(sample, pair) for sample, pair in pairs if pair[0] != pair[1]]
    found = ((sample, one) for sample, pair in unequal or pairs[:1] for one in differences(*pair) if one.errors.size)
    return max(found, key=lambda pair: _relative_error(pair[1]), default=None)


def error_plot(stamp: str, sample: int, difference: Difference) -> str:
    errors = np.abs(difference.errors).ravel()
    starts = np.arange(0, errors.size, errors.size // _MOST_BARS + 1)
    heights = np.maximum.reduceat(errors, starts)
    highest = float(np.max(errors, initial=0, where=np.isfinite(errors)))
    chart = Chart(
        "element of the output",
        ticks(errors.size, whole=True),
        "error in quantisation steps" if difference.unit else "absolute error",
        ticks(highest, whole=bool(difference.unit)),
    )
    width = max(2, min(14, (chart.at(errors.size / len(starts), 0)[0] - chart.at(0, 0)[0]) - 1))
    parts = []
    for start, height in zip(starts.tolist(), heights.tolist(), strict=True):
        if height:
            finite = height < float("inf")
            (x, top), (_, bottom) = chart.at(start, height if finite else chart.y_ticks[-1]), chart.at(start, 0)
            parts.append(svg.rect(x, top, width, bottom - top, f'fill="{svg.BLUE if finite else svg.RED}"'))
    legend = [(f"largest {highest:.4g}; {np.count_nonzero(errors)} of {errors.size} elements differ", svg.BLUE)]
    if not np.isfinite(errors).all():
        legend.append(("NaN or infinite", svg.RED))
    return chart.document(f"Parity of {difference.name}, sample {sample}", stamp, legend, parts)


def boxes(stamp: str, sample: int, tensor: InputTensor, reference: Outputs, outputs: Outputs) -> str | None:
    """None unless the model is a detector that found something."""
    size = geometry(tensor.shape)
    if size is None:
        return None
    sides = {"reference": reference, "board": outputs}
    found = {name: detections(side, size.width, size.height) for name, side in sides.items()}
    image = input_picture(tensor) if any(found.values()) else None
    if image is None:
        return None
    scale = _PANEL / max(image.size)
    width, height, top = image.width * scale, image.height * scale, svg.HEADER + 16
    image.thumbnail((_PANEL, _PANEL))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    parts = [f'<defs><image id="input" width="{width:.0f}" height="{height:.0f}" href="{source}"/></defs>']
    for index, (name, colour) in enumerate(zip(sides, (svg.GREEN, svg.BLUE), strict=True)):
        left = svg.MARGIN + index * (_PANEL + svg.MARGIN)
        parts.append(svg.text(left, top - 8, f"{name}: the best {len(found[name])} (class and score)"))
        parts.append(f'<svg x="{left}" y="{top}" width="{width:.0f}" height="{height:.0f}"><use href="#input"/>')
        parts += [*_outlines(found[name], width, height, colour), "</svg>"]
    title = f"Detections, sample {sample} ({tensor.data.name})"
    return svg.document(title, stamp, 2 * _PANEL + 3 * svg.MARGIN, top + height + svg.MARGIN, parts)


def _outlines(found: list[Detection], width: float, height: float, colour: str) -> Iterator[str]:
    corners = [(np.clip(box.corners, 0, 1) * ([width, height] * 2)).tolist() for box in found]
    for left, top, right, bottom in corners:
        for stroke in ('stroke="#fff" stroke-width="4"', f'stroke="{colour}" stroke-width="2"'):
            yield svg.rect(left, top, max(1, right - left), max(1, bottom - top), f'fill="none" {stroke}')
    for box, (left, top, _, _) in reversed(list(zip(found, corners, strict=True))[:_MOST_LABELLED]):
        label = f"{box.label}: {box.score:.2f}"
        yield svg.rect(left, top, 8 + 7 * len(label), 16, f'fill="{colour}"')
        yield svg.text(left + 4, top + 12, label, 'fill="#fff"')


def _relative_error(difference: Difference) -> float:
    """Outputs have different scales, so each is measured against its own largest value."""
    with np.errstate(all="ignore"):
        error = float(np.abs(difference.got - difference.expected).max() / (np.abs(difference.expected).max() or 1))
    return float("inf") if np.isnan(error) else error
