"""Says why a comparison that found nothing wrong proves nothing."""

from hil.checks.parity.comparison import Comparison
from hil.diagnosis.cause import Cause


def lack_of_proof(compared: Comparison, strict: set[int]) -> Cause | None:
    """`strict` holds the outputs whose limits could have failed."""
    if not compared.written.judged:
        return Cause("bad-input", "No output was compared.", "To leave parity out, write `parity: {skip: REASON}`.")
    return _constant_reference(compared) or _no_objects(compared) or (None if strict else _too_wide(compared))


def _constant_reference(compared: Comparison) -> Cause | None:
    runs = compared.runs
    if compared.tells_samples_apart():
        return None
    if len(set(runs.samples)) > 1:
        return Cause(
            "reference-constant",
            f"The reference gives the same outputs for all {len(runs)} inputs, so a dead accelerator could pass.",
            "Give inputs that the model responds to, with `inputs.files` or `inputs.range`. If it never does, "
            "write `parity: {skip: REASON}`.",
        )
    if runs.real_inputs and _sees_something(compared):
        return None
    return Cause(
        "reference-constant",
        "With only one distinct input, a frozen output would pass.",
        "Give `inputs` two or more different samples, or a file in which the model finds something.",
    )


def _sees_something(compared: Comparison) -> bool:
    return compared.by_answers or compared.against_noise.shows_something


def _no_objects(compared: Comparison) -> Cause | None:
    """A user who asks for boxes or masks does not want tensors compared in their place."""
    if not any(each.detections or each.mask for each in compared.written.limits if not each.skip):
        return None
    matched = [each for each in compared.findings if each.subject == "detections" or "mask" in each.fix]
    if any(not each.vacuous for each in matched) or (not matched and _sees_something(compared)):
        return None
    return Cause(
        "reference-constant",
        "The reference finds no object in any input, so there is nothing to match.",
        "Give images with objects in `inputs.files`, or lower `min_score` or the mask's `threshold`.",
    )


def _too_wide(compared: Comparison) -> Cause:
    if any(each.fix for each in compared.findings):  # Only a limit that was written has a fix.
        message = "The tolerance is so wide that the comparison could not have failed."
        remedy = "Tighten it, or remove it to get the defaults."
        return Cause("bad-input", message, remedy, tuple(map(str, compared.findings)))
    message = "On these inputs the model's own noise is as wide as its outputs, so the comparison could not fail."
    return Cause("reference-constant", message, "Give real inputs, with `inputs.files`.")
