"""What ONNX's schemas say about an operator and its attributes."""
