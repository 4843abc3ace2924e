"""LeNet from lazy layers, which take their sizes from the first batch."""

import textbook
import torch
from torch import nn

torch.manual_seed(5)


class LeNet(textbook.Classifier):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential()
        for channels, padding in ((3, 2), (5, 0)):
            self.net.append(nn.LazyConv2d(channels, kernel_size=5, padding=padding))
            self.net.extend([nn.LazyBatchNorm2d(), nn.Sigmoid(), nn.AvgPool2d(kernel_size=2, stride=2)])
        self.net.extend([nn.Flatten(), nn.LazyLinear(10), nn.LazyBatchNorm1d(), nn.Sigmoid()])
        self.net.add_module("scores", nn.LazyLinear(3))


def xavier(layer):
    if type(layer) in (nn.Linear, nn.Conv2d):
        nn.init.xavier_uniform_(layer.weight)


model = LeNet()
print(model.net[0].weight, model.net[-1])
model.summarise((2, 1, 16, 16))
print(model)
model.apply(xavier)
labels = torch.arange(12) % 3
images = torch.normal(0, 1, (12, 1, 16, 16)) + labels.reshape((-1, 1, 1, 1))
textbook.fit(model, (images, labels), epochs=3)
print(model.net[1].weight.reshape((-1,)).data, list(model.state_dict())[:7])
