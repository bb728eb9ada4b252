"""The ways out of a model: files, tables, pages and ONNX."""
