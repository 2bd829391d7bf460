"""What a model is fed: generated inputs, files and arrays."""

from hil.inputs.config import InputsConfig
from hil.inputs.samples import adapt_samples, make_samples, samples_from_arrays

__all__ = ["InputsConfig", "adapt_samples", "make_samples", "samples_from_arrays"]
