"""Layers, losses and the `Module` that they are built on."""

from inbook.nn import functional, init
from inbook.nn.modules.activation import GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from inbook.nn.modules.batchnorm import BatchNorm1d, BatchNorm2d
from inbook.nn.modules.container import ModuleDict, ModuleList, ParameterList, Sequential
from inbook.nn.modules.conv import Conv1d, Conv2d, ConvTranspose2d
from inbook.nn.modules.dropout import Dropout
from inbook.nn.modules.flatten import Flatten, Unflatten
from inbook.nn.modules.linear import Identity, Linear
from inbook.nn.modules.loss import CrossEntropyLoss, L1Loss, MSELoss, NLLLoss
from inbook.nn.modules.module import Module
from inbook.nn.modules.normalization import LayerNorm, RMSNorm
from inbook.nn.modules.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from inbook.nn.modules.rnn import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from inbook.nn.modules.sparse import Embedding
from inbook.nn.parameter import Parameter

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "Identity",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ParameterList",
    "RMSNorm",
    "RNNCell",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Unflatten",
    "functional",
    "init",
]
