"""Export: record the model at several sizes, merge the recordings, and write each op as ONNX nodes."""
