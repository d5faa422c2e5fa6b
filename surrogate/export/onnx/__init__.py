"""The ONNX back end: standard operators on doubles, for any number of rows."""
