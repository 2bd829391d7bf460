"""What the inventory files say about the boards. Nothing in this package touches a board."""

from hil.lab.inventory.board import Board
from hil.lab.inventory.loader import Inventory, load_inventory, project_inventory, single_board

__all__ = ["Board", "Inventory", "load_inventory", "project_inventory", "single_board"]
