"""Speech models that people use, from their makers' ONNX files."""
