"""Building and running engines: TensorRT, OpenVINO and PyTorch behind one interface."""
