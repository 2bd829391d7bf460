"""Makes the cases that `hil init` writes for several models, after trying each model on this machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hil.answers import recognise
from hil.diagnosis.quantisation import coarse_scores, misread_scales
from hil.errors import UsageError
from hil.inputs.models import open_model
from hil.lab.inventory.profiles import built_in
from hil.model import Model
from hil.runner.host_trial import HostTrial, picture_input, try_on_host
from hil.suite.starter import NO_SOURCE, StarterCase, plain_name
from hil.suite.starter_files import inputs_for, source_of
from hil.suite.starter_targets import StarterTarget, compiled_target, is_for_an_npu, no_soc_for, soc_for


@dataclass
class FirstCases:
    """The cases and their recognised tasks, both by the case's name, with notes for the user."""

    cases: dict[str, StarterCase] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def first_cases(files: Sequence[Path], globs: Sequence[Path], plain_targets: Mapping[str, StarterTarget]) -> FirstCases:
    """Make a case for each source model, and attach each compiled model to the case of its source.

    `plain_targets` holds the target that an uncompiled model gets, for each SoC of the inventory.
    """
    found = FirstCases()
    models = {file: open_model(file)[1] for file in files}
    sources = {file: model for file, model in models.items() if not is_for_an_npu(model)}
    refusals: list[UsageError] = []
    cases = {
        file: _starter_case(file, model, globs, plain_targets, found.notes, refusals) for file, model in sources.items()
    }
    paired: set[tuple[Path, str]] = set()
    for file, model in ((file, model) for file, model in models.items() if file not in sources):
        if not (targets := _compiled_targets(file, model, plain_targets)):
            found.notes.append(f"Left out: {no_soc_for(file, model)}")
            continue
        source = source_of(file, model, sources)
        if source and not paired & {(source, soc) for soc in targets}:
            paired |= {(source, soc) for soc in targets}
            cases[source] = replace(cases[source], targets={**cases[source].targets, **targets})
            found.notes.append(f"{file} is taken to be {source}, compiled for {', '.join(targets)}.")
        else:
            cases[file] = replace(_starter_case(file, model, globs, targets, found.notes, refusals), parity=NO_SOURCE)
            found.notes.append(f"{file} is compiled, and init cannot tell from which model, so parity is skipped.")
    if not cases:
        raise UsageError("\n".join(["none of these models can run on a known SoC.", *found.notes]))
    if globs and not any(case.inputs for case in cases.values()):
        raise refusals[0] if refusals else UsageError("none of these models takes pictures. Drop --inputs.")
    for file, case in cases.items():
        name = _free_name(file, found.cases)
        found.cases[name], found.tasks[name] = case, recognise(models[file]).name
    return found


def _starter_case(
    file: Path,
    model: Model,
    globs: Sequence[Path],
    targets: Mapping[str, StarterTarget],
    notes: list[str],
    refusals: list[UsageError],
) -> StarterCase:
    """Try the model on the host and make its case. This appends to `notes` and to `refusals`."""
    inputs: list[Path] = []
    fed_input = None
    try:
        inputs = inputs_for(model, globs)
        fed_input = picture_input(model, inputs)
        trial = try_on_host(file, inputs, fed_input)
    except UsageError as error:
        refusals.append(error)
        notes.append(f"{file} gets generated inputs: {error}")
        inputs, trial = [], try_on_host(file, []) if inputs else HostTrial()
    if trial.is_constant or trial.finds_nothing:
        saw = "gives the same answer to" if trial.is_constant else "finds nothing in"
        notes.append(f"{file} {saw} its inputs. Give its case `inputs` that show something.")
    flaws = (*misread_scales(model), *coarse_scores(model))
    notes += [f"Parity will fail for {file}. {cause.message} {cause.remedy}" for cause in flaws]
    if trial.xnnpack_takes_nothing:
        targets = {soc: replace(one, chain=()) if one.chain == ("xnnpack",) else one for soc, one in targets.items()}
        notes.append(f"XNNPACK takes no node of {file}, so a CPU runs it on the plain kernels.")
    return StarterCase(file, targets, inputs, fed_input=fed_input)


def _compiled_targets(file: Path, model: Model, plain_targets: Mapping[str, StarterTarget]) -> dict[str, StarterTarget]:
    """Make a target for each SoC of the inventory that can run the file, or else for the SoC it was compiled for."""
    targets = {}
    for soc, target in plain_targets.items():
        if (base := target.built_on or soc) in built_in():
            try:
                targets[soc] = compiled_target(base, file, model)
            except UsageError:
                continue
    if not targets and (own := soc_for(model)):
        targets[own] = compiled_target(own, file, model)
    return targets


def _free_name(file: Path, taken: Mapping[str, StarterCase]) -> str:
    name = plain_name(file.stem)
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if each not in taken)
