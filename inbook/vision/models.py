"""Residual networks (He, Zhang, Ren and Sun, 2015), with torchvision's layer names."""

import enum
from collections.abc import Sequence
from typing import TypedDict, Unpack

import inbook
from inbook import Tensor, nn
from inbook._hub import Source, model_file
from inbook.core.missing import refusing_others
from inbook.vision.transforms import InterpolationMode, v2

__all__ = [
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
]
__getattr__ = refusing_others(__name__, __all__)


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


class BasicBlock(nn.Module):
    """Two 3×3 convolutions, added to their input."""

    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int, downsample: nn.Module | None) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = _conv(width, width, 3), nn.BatchNorm2d(width)
        self.downsample = downsample

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)  # type: ignore[no-any-return]


class Bottleneck(nn.Module):
    """A 3×3 convolution between two 1×1 that narrow and widen the channels, added to their input."""

    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int, downsample: nn.Module | None) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, 4 * width, 1), nn.BatchNorm2d(4 * width)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = downsample

    def forward(self, x: Tensor) -> Tensor:
        out = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        out = self.bn3(self.conv3(out))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)  # type: ignore[no-any-return]


class ResNet(nn.Module):
    """A stem, four stages of residual blocks, and a classifier `fc`."""

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        inputs = 64
        for stage, (width, count) in enumerate(zip((64, 128, 256, 512), layers, strict=True)):
            outputs, stride, downsample = width * block.expansion, 2 if stage else 1, None
            if stride != 1 or inputs != outputs:
                downsample = nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
            first = block(inputs, width, stride, downsample)
            rest = (block(outputs, width, 1, None) for _ in range(count - 1))
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))
            inputs = outputs
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(inputs, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, block):
                nn.init.zeros_(module.get_submodule("bn2" if block is BasicBlock else "bn3").weight)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))  # type: ignore[no-any-return]


class _Weights(enum.StrEnum):
    def transforms(self) -> v2.Compose:
        """Return the preparation that these weights expect, for a PIL image or a tensor."""
        return v2.Compose(
            [
                v2.Resize(235, InterpolationMode.BICUBIC),  # timm keeps the middle 95%
                v2.CenterCrop(224),
                v2.ToImage(),
                v2.ToDtype(inbook.float32, scale=True),
                v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
                v2.ToPureTensor(),
            ]
        )


class ResNet18_Weights(_Weights):
    """The published weights for `resnet18`."""

    DEFAULT = "timm/resnet18.a1_in1k"


class ResNet34_Weights(_Weights):
    """The published weights for `resnet34`."""

    DEFAULT = "timm/resnet34.a1_in1k"


class ResNet50_Weights(_Weights):
    """The published weights for `resnet50`."""

    DEFAULT = "timm/resnet50.a1_in1k"


class _Settings(TypedDict, total=False):
    num_classes: int
    zero_init_residual: bool


def _with_weights(model: ResNet, name: str, weights: Source | None, pretrained: bool) -> ResNet:
    if weights == "DEFAULT" or (weights is None and pretrained):
        weights = f"timm/{name}.a1_in1k"
    elif isinstance(weights, str) and weights.startswith("IMAGENET1K"):
        raise ValueError(
            f"torchvision's {weights} is not offered; use 'DEFAULT', a folder or a name on Hugging Face"
        )
    if isinstance(weights, _Weights):
        weights = weights.value
    if weights is not None:
        model.load_state_dict(inbook.load(model_file(weights, "model.safetensors")))
    return model


def resnet18(
    *, weights: Source | None = None, pretrained: bool = False, **settings: Unpack[_Settings]
) -> ResNet:
    """Return ResNet-18. `weights` is "DEFAULT" (timm/resnet18.a1_in1k), a Hugging Face name or a folder."""
    return _with_weights(ResNet(BasicBlock, (2, 2, 2, 2), **settings), "resnet18", weights, pretrained)


def resnet34(
    *, weights: Source | None = None, pretrained: bool = False, **settings: Unpack[_Settings]
) -> ResNet:
    """Return ResNet-34; see `resnet18`."""
    return _with_weights(ResNet(BasicBlock, (3, 4, 6, 3), **settings), "resnet34", weights, pretrained)


def resnet50(
    *, weights: Source | None = None, pretrained: bool = False, **settings: Unpack[_Settings]
) -> ResNet:
    """Return ResNet-50; see `resnet18`."""
    return _with_weights(ResNet(Bottleneck, (3, 4, 6, 3), **settings), "resnet50", weights, pretrained)
