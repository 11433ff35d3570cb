"""The check behind `python -m cudnn_ops`."""
