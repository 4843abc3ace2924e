"""Small forms of the benchmark's workloads train on the GPU as on the CPU, and never leave it."""

import pytest

import inbook
from benchmarks.workloads import WORKLOADS
from tests.cuda.traffic import Traffic, compare_devices

SIZES = {
    "tiny": {"width": 7, "batch": 10},
    "mlp": {"width": 10, "batch": 6},
    "cnn": {"width": 2, "batch": 2},
    "resnet": {"width": 2, "batch": 2},
    "gpt": {"width": 8, "batch": 2, "length": 5},
    "lstm": {"width": 6, "batch": 3, "length": 4},
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_only_reading_the_loss_waits(name):
    def train(device):
        model, inputs, targets, loss_of, optimiser = WORKLOADS[name](inbook, **SIZES[name])
        model.to(device)
        inputs, targets, losses = inputs.to(device), targets.to(device), []
        with Traffic() as traffic:
            for _ in range(2 if name == "resnet" else 3):
                optimiser.zero_grad()
                loss = loss_of(model(inputs), targets)
                loss.backward()
                inbook.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimiser.step()
                losses.append(loss)
            assert losses[-1].item() < losses[0].item()
        if device == "cuda":
            assert (traffic.on_host, traffic.uploads, traffic.waits) == (set(), 0, 2)
        return losses

    compare_devices(train)
