"""Trains `cnn` on Fashion-MNIST with each way to average, and prints its accuracy and the bytes sent.

mpiexec -n 2 python benchmarks/strategies.py [folder of Fashion-MNIST]
"""

import statistics
import sys

from workloads import cnn

import inbook
from inbook import distributed as dist
from inbook.distributed.world import present
from inbook.utils.data import DistributedSampler
from inbook.vision.datasets import FashionMNIST

EPOCHS, BATCH, SEEDS = 3, 128, (0, 1, 2)
STRATEGIES = [
    dist.Strategy,
    dist.HalfPrecision,
    dist.PartialUpdates,
    lambda: dist.Sparse(top=0.05),
    lambda: dist.Sparse(threshold=0.01),
]


def load(train):
    clothes = FashionMNIST(sys.argv[1] if sys.argv[1:] else "/usr/share/datasets/fashion-mnist", train=train)
    return (clothes.data[:, None] / 255 - 0.286) / 0.353, clothes.targets


def trained(strategy, seed, images, labels):
    inbook.manual_seed(seed)
    model, _, _, loss_of, _ = cnn(inbook, width=8)
    model = inbook.nn.parallel.DistributedDataParallel(model, strategy=strategy)
    sampler, own = DistributedSampler(images, seed=seed), BATCH // dist.get_world_size()
    optimiser = inbook.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    steps = EPOCHS * -(-len(sampler) // own)
    schedule, before = inbook.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps), present.world.bytes_sent

    @inbook.compile
    def step(x, y):
        optimiser.zero_grad()
        loss_of(model(x), y).backward()
        optimiser.step()

    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        for batch in inbook.tensor(list(sampler)).split(own):
            step(images[batch], labels[batch])
            schedule.step()
    if strategy.averages_weights:
        model.average_weights()
    return model, (present.world.bytes_sent - before) / steps


@inbook.no_grad()
def accuracy(model, images, labels):
    return 100 * (inbook.cat([model(x).argmax(1) for x in images.split(500)]) == labels).float().mean().item()


if __name__ == "__main__":
    dist.init_process_group()
    training, test = load(True), load(False)
    for make in STRATEGIES:
        models, sent = zip(*(trained(make(), seed, *training) for seed in SEEDS), strict=True)
        if dist.get_rank() == 0:
            scores = [accuracy(model, *test) for model in models]
            each = ", ".join(f"{score:.2f}" for score in scores)
            traffic = f"{statistics.mean(sent):10,.0f} bytes a step"
            print(f"{make()!r:40}{statistics.mean(scores):6.2f}% ({each}){traffic}", flush=True)
