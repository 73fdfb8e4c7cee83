"""A bundle's model: its input columns, ONNX scoring, calibration and drift."""
