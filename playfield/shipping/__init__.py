"""A trained policy as a file for use elsewhere: a video, or an ONNX model."""
