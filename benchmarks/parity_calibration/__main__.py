"""Prints every wrong verdict, and then the rates."""

import sys

from benchmarks.parity_calibration import rates
from benchmarks.parity_calibration.subjects import SUBJECTS
from benchmarks.parity_calibration.trials import trials_of

found = []
for subject in (each for each in SUBJECTS if each.name in (sys.argv[1:] or [each.name])):
    for trial in trials_of(subject):
        found.append(trial)
        if trial.should_fail not in (None, trial.failed):
            print(f"{trial.model}, {trial.what}: {trial.summary}", flush=True)
    print(f"{subject.name} is done", file=sys.stderr, flush=True)
for row in rates(found):
    print(f"{row['what']}: {row['value']:.1f} %")
