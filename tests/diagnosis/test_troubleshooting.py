import re
from pathlib import Path
from typing import get_args

from hil.diagnosis.cause import Cause, Code, cause_lines

ROOT = Path(__file__).parents[2]


def test_each_code_has_one_entry_and_messages_point_to_it():
    page, anchor = cause_lines([Cause("hang", "It hung.", "Wait.")])[-1].split()[-1].split("#")
    entries = re.findall(r"^## (.+)$", (ROOT / page).read_text(), re.MULTILINE)
    assert entries == sorted(get_args(Code))
    assert anchor == "hang"
