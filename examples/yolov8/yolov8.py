"""Detects or segments the objects in a photo with a YOLOv8 model, and times each stage."""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from feeding import Feeder
from head import Found, Head
from overlay import draw
from PIL import Image, ImageOps

from hil.runtime import Interpreter, TfLiteError, load_delegate, xnnpack_delegate
from hil.runtime.dmabuf import DmaBufError


class Stopwatch:
    def __init__(self) -> None:
        self.ms: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.ms[name].append(1000 * (time.perf_counter() - start))

    def print_table(self) -> None:
        print(f"{'ms':<12}" + "".join(f"{name:>10}" for name in ("min", "max", "mean", "p95", "p99")))
        for name, times in self.ms.items():
            figures = (min(times), max(times), np.mean(times), *np.percentile(times, [95, 99]))
            print(f"{name:<12}" + "".join(f"{figure:>10.2f}" for figure in figures))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--delegate", metavar="LIBRARY", help="such as /usr/lib/libvx_delegate.so")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="for the delegate")
    parser.add_argument("--copy", action="store_true", help="copy the input even if the delegate has DMA-BUF")
    parser.add_argument("--threads", type=int, default=4, help="for what runs on the CPU (default: 4)")
    parser.add_argument("--labels", type=Path, help="one name on each line (default: the model's own)")
    parser.add_argument("--min-score", type=float, default=0.25, help="default: 0.25")
    parser.add_argument("--iou", type=float, default=0.45, help="of non-maximum suppression (default: 0.45)")
    parser.add_argument("--warmup", type=int, default=1, metavar="N", help="runs that are not timed (default: 1)")
    parser.add_argument("--iters", type=int, default=1, metavar="N", help="timed runs (default: 1)")
    parser.add_argument("--save", nargs="?", const="", metavar="FILE", help="default: PHOTO_overlay.jpg, here")
    arguments = parser.parse_args()
    if arguments.iters < 1 or arguments.threads < 1 or arguments.warmup < 0:
        parser.error("--iters and --threads must be at least 1, and --warmup at least 0")
    if not (0 < arguments.min_score <= 1 and 0 < arguments.iou <= 1):
        parser.error("--min-score and --iou must be above 0, and at most 1")
    if not all("=" in option and arguments.delegate for option in arguments.option):
        parser.error("--option takes KEY=VALUE, and needs --delegate")
    if arguments.save and Path(arguments.save).resolve() == arguments.photo.resolve():
        parser.error("--save would overwrite the photo")
    if arguments.save and not Path(arguments.save).parent.is_dir():
        parser.error(f"--save: there is no folder {Path(arguments.save).parent}")
    return arguments


def build_interpreter(arguments: argparse.Namespace) -> Interpreter:
    delegates = []
    if arguments.delegate not in (None, "xnnpack"):
        options = dict(option.split("=", 1) for option in arguments.option)
        delegates.append(load_delegate(arguments.delegate, options))
    try:
        delegates.append(xnnpack_delegate(num_threads=arguments.threads))
    except TfLiteError as error:
        print(f"The CPU runs without XNNPACK: {error}")
    return Interpreter(arguments.model, num_threads=arguments.threads, experimental_delegates=delegates)


def load(arguments: argparse.Namespace) -> tuple[Interpreter, Feeder]:
    if not arguments.copy:
        try:
            interpreter = build_interpreter(arguments)
            return interpreter, Feeder(interpreter, zero_copy=True)
        except DmaBufError as error:
            # The delegate may have kept a camera format, so the copying path starts with a new one.
            print(f"The input is copied: {error}")
    interpreter = build_interpreter(arguments)
    return interpreter, Feeder(interpreter, zero_copy=False)


def describe(interpreter: Interpreter, labels_file: Path | None) -> tuple[list[str], dict]:
    """The names of the classes, and Ultralytics' metadata. Either may be empty."""
    archive = interpreter.get_archive()
    metadata = (archive.ultralytics() if archive else None) or {}
    if labels_file:
        lines = labels_file.read_text("utf-8-sig").splitlines()
        return [line.strip() for line in lines if line.strip()], metadata
    return archive.labels() if archive and ("labels.txt" in archive or "names" in metadata) else [], metadata


def real_outputs(interpreter: Interpreter, details: list[dict]) -> list[np.ndarray]:
    outputs = []
    for each in details:
        values, (scale, zero_point) = interpreter.get_output_tensor(each["index"]), each["quantization"]
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError(f"the output {each['name']} holds NaN. Try it without the delegate, or with `pytest`.")
        values = values.astype(np.float32, copy=False)
        outputs.append((values - zero_point) * np.float32(scale) if scale else values)
    return outputs


def print_objects(photo: Image.Image, found: Found, names: list[str]) -> None:
    print(f"{len(names)} object{'' if len(names) == 1 else 's'}")
    for index, name in enumerate(names):
        box = ", ".join(f"{edge:.0f}" for edge in found.boxes[index].clip(0, photo.size * 2))
        mask = "" if found.masks is None else f", with a mask on {(found.masks[index] > 0).mean():.0%} of it"
        print(f"  {name} {found.scores[index]:.2f} at [{box}]{mask}")


def run(arguments: argparse.Namespace) -> None:
    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    started = time.perf_counter()
    interpreter, feeder = load(arguments)
    print(f"Loaded in {1000 * (time.perf_counter() - started):.0f} ms. The input goes {feeder.route}.")
    labels, metadata = describe(interpreter, arguments.labels)
    details = interpreter.get_output_details()
    head = Head(details, feeder.size, len(labels), metadata)

    for number in range(arguments.warmup + arguments.iters):
        if number in (0, arguments.warmup):
            watch = Stopwatch()
        with watch.stage("total"):
            with watch.stage("preprocess"):
                frame, letterbox = feeder.prepare(photo)
            with watch.stage("input"):
                feeder.write(frame)
            with watch.stage("invoke"):
                feeder.invoke()
            with watch.stage("decode"):
                found = head.decode(real_outputs(interpreter, details), arguments.min_score, arguments.iou)
                found = found._replace(boxes=letterbox.in_photo(found.boxes))
                names = [labels[index] if 0 <= index < len(labels) else f"class {index}" for index in found.classes]
            if arguments.save is not None:
                with watch.stage("render"):
                    overlay = draw(photo, found, names)
        if number == 0:
            print(f"The first invoke took {watch.ms['invoke'][0]:.0f} ms.")

    print_objects(photo, found, names)
    watch.print_table()
    if arguments.save is not None:
        file = arguments.save or f"{arguments.photo.stem}_overlay.jpg"
        overlay.save(file)
        print(f"Saved {file}")


if __name__ == "__main__":
    try:
        run(parse_arguments())
    except (TfLiteError, OSError, ValueError) as problem:
        sys.exit(f"yolov8: {problem}")
