"""Fitted models as ONNX graphs: skl2onnx converts them, and `models.gate` checks the result."""
