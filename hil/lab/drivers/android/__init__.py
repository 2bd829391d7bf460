"""Android devices, which have no Python: jobs run through TFLite's own benchmark_model."""
