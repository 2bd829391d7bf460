import json

from hypothesis import given
from hypothesis import strategies as st

from hil.lab.leasing.labgrid.client import LabgridPlace, parse_places, parse_reservations
from hil.lab.leasing.labgrid.resources import parse_access
from hil.lab.transports.ssh_config import SshLogin

WORD = st.text("abz09_.-", min_size=1, max_size=8)
PLACES = st.builds(LabgridPlace, WORD, st.dictionaries(WORD, WORD, max_size=3), st.none() | WORD.map("desk/{}".format))


def shown(place):
    tags = ", ".join(f"{key}={value}" for key, value in place.tags.items())
    return (
        f"Place '{place.name}':\n  comment: acquired: never\n"
        + (f"  tags: {tags}\n" if tags else "")
        + f"  matches:\n    lab/a/*\n  acquired: {place.owner}\n  acquired resources:\n"
        + "Acquired resource 'a' (lab/a/NetworkService/a):\n  {'acquired': 'a',\n   'avail': True}\n"
    )


@given(st.lists(PLACES, max_size=4))
def test_places_are_read_back(places):
    assert parse_places("".join(map(shown, places))) == places


def test_a_place_matches_by_its_name_and_by_every_tag():
    place = LabgridPlace("a", {"soc": "imx95", "bsp": "6"}, None)
    assert place.matches({"name": "a", "soc": "imx95"})
    assert not place.matches({"soc": "imx95", "bsp": "5"})


def test_an_unplugged_console_does_not_cost_the_place():
    resources = [
        {"NetworkService": {"address": "a.example"}},
        {"NetworkSerialPort": {"host": "b.example", "port": None}},
    ]
    access = parse_access("a", json.dumps({"targets": {"a": {"resources": resources}}}), SshLogin(), print)
    assert (access.ssh.host, access.serial) == ("a.example", None)


def test_a_filter_is_not_taken_for_an_allocation():
    waiting = "Reservation 'T':\n  owner: h/u\n  state: waiting\n  filters:\n    main: soc=imx95\n"
    first, second = parse_reservations(waiting + waiting + "  allocations:\n    main: imx95-a\n")
    assert (first.filters, first.place, second.place) == ("soc=imx95", None, "imx95-a")
