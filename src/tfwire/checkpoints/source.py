from tfwire.checkpoints.tensors import TensorInfo as TensorInfo
