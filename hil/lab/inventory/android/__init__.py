"""What an Android device can run through benchmark_model, which is known before one is touched."""
