"""Every public model runs, or is refused with its true cause."""

import pytest

from hil.diagnosis.diagnose import diagnose
from hil.inputs import InputsConfig, make_samples
from hil.model import Model
from hil.protocol.files import Blob
from hil.protocol.job import DelegateSpec, Job
from hil.runner.adhoc import choose_board, hold

EVERYWHERE = {
    "ds_cnn_s_neutron_mcxn": ("unresolved-custom-op", "NeutronGraph"),
    "mobilenet_v1_025_128_neutron_mcxn": ("unresolved-custom-op", "NeutronGraph"),
    "mobilenet_v1_025_128_edgetpu": ("unresolved-custom-op", "Edge TPU"),
    "qnn_precompiled_sm8650": ("unresolved-custom-op", "engine: litert"),
    "flex_multi_add": ("flex-op", "FlexAddV2"),
    "person_detect_int8": ("bad-model", "tensor 33"),
}
WITHOUT_XNNPACK = {"mediapipe_selfie_segmentation": ("unresolved-custom-op", "add `xnnpack`")}
OLD = {
    "int4_blockwise_fc": ("op-version", ""),
    "int16_einsum": ("op-failed", "BATCH_MATMUL"),
    "offset_buffers_group_norm": ("op-version", ""),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "xnnpack", "refused"),
    [
        (None, True, {}),
        ("2.17.1", False, WITHOUT_XNNPACK | OLD),
        ("2.9.0", False, WITHOUT_XNNPACK | OLD),
    ],
)
def test_the_root_cause_of_each_refusal(public_models, inventory, library, xnnpack, refused):
    expected, found = EVERYWHERE | refused, {}
    delegates = (DelegateSpec("xnnpack", "xnnpack"),) if xnnpack else ()
    with hold(*choose_board(inventory(library=library), None), "test") as bench:
        for file in public_models.glob("*.tflite"):
            model = Model.open(file)
            job = Job(Blob.of_file(file), make_samples(InputsConfig(random=1), model), delegates)
            evidence = bench.run(job)
            if evidence.status != "ok":
                root = diagnose(job, evidence, model)[0]
                said, words = f"{root.message} {root.remedy}", expected.get(file.stem, ("", ""))[1]
                found[file.stem] = root.code, words if words in said else said
    assert found == expected


def test_block_wise_weights_are_too_new_although_no_op_version_says_so(public_models, hil):
    file = public_models / "int4_blockwise_fc.tflite"
    assert [hil("inspect", file, "--runtime", each, "--json").codes for each in ("2.17", "2.20")] == [
        ["op-version"],
        [],
    ]
