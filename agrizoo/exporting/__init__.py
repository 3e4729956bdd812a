"""Exports a model for other programs: ONNX, the QGIS Deepness plugin, and OpenVINO in float32 or int8."""
