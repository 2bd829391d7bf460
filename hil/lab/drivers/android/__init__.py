"""Android devices, which have no Python: jobs run through TFLite's own benchmark_model."""

from hil.lab.drivers.android.driver import BenchmarkDriver
from hil.lab.drivers.android.refusals import delegate_refusal, refusal

__all__ = ["BenchmarkDriver", "delegate_refusal", "refusal"]
