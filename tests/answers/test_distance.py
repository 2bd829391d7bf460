import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.answers.distance import gaps, nothing_found
from hil.answers.kinds import Classes, ClassMap, Embedding, Keypoints, Objects


def objects(random):
    corners = random.uniform(0, 0.7, (5, 2))
    boxes, scores = np.hstack([corners, corners + 0.3]), np.sort(random.uniform(0.3, 1, 5))[::-1]
    return Objects(boxes, np.arange(5), scores, random.random((5, 8, 8)) > 0.5, random.random((5, 17, 3)))


MAKERS = [
    objects,
    lambda random: Classes(random.dirichlet(np.ones(10))),
    lambda random: Keypoints(random.random((17, 3))),
    lambda random: ClassMap(random.integers(0, 3, (8, 8))),
    lambda random: Embedding(random.normal(size=16)),
]


def errors(reference, other):
    return {name: gap.error for name, gap in gaps(reference, other).items()}


@given(make=st.sampled_from(MAKERS), seed=st.integers(0, 10_000))
def test_only_the_same_answer_lies_at_no_distance(make, seed):
    random = np.random.default_rng(seed)
    first, second = make(random), make(random)
    assert max(errors(first, first).values()) == pytest.approx(0)
    for other in (second, nothing_found(first)):
        assert errors(first, other).keys() == errors(first, first).keys()
        assert max(errors(first, other).values()) > 0.01


@given(seed=st.integers(0, 10_000), order=st.permutations(range(5)))
def test_the_order_of_objects_does_not_matter(seed, order):
    found = objects(np.random.default_rng(seed))
    assert max(errors(found, found.take(np.array(order))).values()) == pytest.approx(0)


def test_an_invented_object_counts_like_a_missed_one():
    found = objects(np.random.default_rng(0))
    fewer = found.take(np.arange(1, 5))
    assert errors(found, fewer)["objects"] == errors(fewer, found)["objects"] == pytest.approx(found.scores[0] - 0.2)


def test_a_box_moved_by_a_tenth_of_its_width_loses_that_much_overlap():
    def at(left):
        return Objects(np.array([[left, 0, left + 0.5, 0.5]]), np.array([0]), np.array([0.9]))

    gap = gaps(at(0), at(0.05))["boxes"]
    assert gap.error / gap.weight == pytest.approx(1 - 0.45 / 0.55)
