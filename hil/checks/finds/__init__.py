"""Does the model, on the board, find in a picture what the suite says that it shows?"""

from hil.checks.finds.check import Finds

CHECK = Finds()
