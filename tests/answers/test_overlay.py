"""Labels on photos are text, which a browser draws."""

from xml.etree import ElementTree

import numpy as np
from PIL import Image

from hil.answers.kinds import Objects
from hil.answers.overlay import draw
from hil.drawing import photos

NAMES = ["piéton <b>", "歩行者", "hidden"]


class NamedClasses:
    label = staticmethod(NAMES.__getitem__)


def texts(panel):
    picture = ElementTree.fromstring(photos.gallery("", "", [("", [panel])]))
    return [each.text for each in picture.iter("{http://www.w3.org/2000/svg}text") if each.text]


def test_any_script_is_kept_and_a_weaker_label_never_overprints_a_better_one():
    boxes = np.array([[0.1, 0.2, 0.5, 0.5], [0.5, 0.7, 0.9, 0.9], [0.12, 0.21, 0.5, 0.5]])
    found = Objects(boxes, np.arange(3), np.array([0.9, 0.8, 0.7]))
    panel = photos.panel("", draw(Image.new("RGB", (360, 240)), found, NamedClasses()))
    assert texts(panel) == ["piéton <b> 0.90", "歩行者 0.80"]


def test_a_panel_of_a_version_1_record_is_still_drawn():
    assert texts(["board", photos.panel("", photos.LabelledPhoto(Image.new("RGB", (9, 9))))[1]]) == ["board"]
