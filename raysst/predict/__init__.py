"""Texts to features to probabilities, and a model's folder. Nothing here knows training."""

import os

# Here, because every process that builds or receives a model imports this package.
os.environ.setdefault("USE_HUB_KERNELS", "0")  # transformers would download code and run it
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report to its makers
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")  # it opens a pull request
