"""A check of your own, in one file: does the model still fit the flash that was set aside for it?

Install it with `pip install examples/model_size`, and write `model_size: {max_kib: 512}` under a case's `expect`.
"""

from hil.checks import Check, Figure, Observation, Strict, Verdict


class Expectation(Strict):
    max_kib: float | None = None


class ModelSize(Check[Expectation]):
    name, expectation = "model_size", Expectation
    # With `better`, the figure gets a column in reports, and fails once it is 2% worse than its baseline.
    figures = {"kib": Figure("size", "KiB", better="lower", tolerance=0.02)}

    def judge(self, expectation: Expectation, seen: Observation) -> Verdict:
        kib = seen.job.model.size / 1024
        summary = f"{seen.job.model.name} takes {kib:.1f} KiB"
        if expectation.max_kib is not None and kib > expectation.max_kib:
            return Verdict("fail", f"{summary}, over the limit of {expectation.max_kib:g}", figures={"kib": kib})
        return Verdict("pass", summary, figures={"kib": kib})


CHECK = ModelSize()
