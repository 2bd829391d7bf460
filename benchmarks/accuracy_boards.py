"""Real photos on one SSH board and on four, whose stand-in sleeps 30 ms in each invoke."""

from benchmarks.labelled_sets import accuracy_suite, last_result, one_class
from benchmarks.rows import Row, at_least, figure
from benchmarks.workspace import workspace
from fixtures.models.graph import serialize
from fixtures.models.layers import Net


def measure(small: bool = False) -> list[Row]:
    photos, results = 16 if small else 400, []
    with workspace() as space:
        (model := space.folder / "classifier.tflite").write_bytes(_idle_classifier())
        for boards in (1, 4):
            data = one_class(space, boards * photos)
            suite = accuracy_suite(space, model, data, "vx", env={"STANDIN_FAULT": "sleep=30"})
            space.inventory({f"board{index}": space.board(f"board{index}") for index in range(boards)})
            space.hil(suite, "-m", "accuracy", "-n", "1")
            results.append(last_result(space))
    one, four = (result.verdict.figures for result in results)
    return [
        at_least("One board's time inside invoke", 100 * one["invoke_share"], "%", 90),
        figure("The same with four boards", 100 * four["invoke_share"], "%"),
        figure(f"One board, {photos} photos", one["samples_per_s"], "photos/s"),
        at_least(
            "Four boards with four times as many, from the first",
            four["samples_per_s"] / one["samples_per_s"],
            "times",
            3.5,
        ),
        figure(
            "The same for the whole check, with connecting", 4 * results[0].duration_s / results[1].duration_s, "times"
        ),
    ]


def _idle_classifier() -> bytes:
    """It takes 224x224 pixels and computes next to nothing, since these boards have no processors but the host's."""
    net = Net("int8", seed=0)
    features = net.reshape("features", net.conv("corners", net.image(224, 224), 4, stride=112))
    net.graph.outputs.append(net.softmax("scores", net.dense("logits", features, 100)))
    return serialize(net.graph)
