"""A fitted model as C, ONNX or an FMU, by way of one small vocabulary of array operations."""
