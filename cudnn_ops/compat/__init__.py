"""Other frameworks' conventions, as thin functions over the operators."""

from . import caffe2, cupyx_cudnn, darknet, mxnet, paddle

__all__ = ["caffe2", "cupyx_cudnn", "darknet", "mxnet", "paddle"]
