"""The check behind `cudnn-ops check`."""
