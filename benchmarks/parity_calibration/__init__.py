"""How often parity's defaults fail a healthy accelerator, and how often they catch a fault.

    HIL_PUBLIC_MODELS=FOLDER python -m benchmarks.parity_calibration [MODEL]...

docs/parity.md has the method. The first run takes about an hour on two cores, most of it in the emulator.
"""

from collections.abc import Sequence

from benchmarks.parity_calibration.subjects import SUBJECTS
from benchmarks.parity_calibration.trials import Trial, trials_of
from benchmarks.rows import Row, at_least, at_most, figure

_MOST_FALSE_ALARMS, _FEWEST_CAUGHT = 1, 99  # per cent


def measure() -> list[Row]:
    return rates([trial for subject in SUBJECTS for trial in trials_of(subject)])


def rates(trials: Sequence[Trial]) -> list[Row]:
    """Only the models that no constant was chosen on are held to the targets."""
    rows = []
    for half, group in sorted({(trial.half, trial.group) for trial in trials}):
        found = [trial for trial in trials if (trial.half, trial.group) == (half, group)]
        failed, models = sum(trial.failed for trial in found), len({trial.model for trial in found})
        what = f"{half}: {group} ({failed} of {len(found)} failed, {models} models)", 100 * failed / len(found), "%"
        if half == "tuning" or found[0].should_fail is None:
            rows.append(figure(*what))
        else:
            rows.append(at_least(*what, _FEWEST_CAUGHT) if found[0].should_fail else at_most(*what, _MOST_FALSE_ALARMS))
    return rows
