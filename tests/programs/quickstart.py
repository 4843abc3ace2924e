"""Data, a model, training, saving and loading: the whole round of a first tutorial."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, random_split

torch.manual_seed(42)
device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
print(f"Using {device} device")


class Stripes(Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        image = torch.rand(1, 4, 4, generator=torch.Generator().manual_seed(index))
        image[0, index % 4] += 1
        return image, index % 4


def network():
    return nn.Sequential(nn.Flatten(), nn.Linear(4 * 4, 12), nn.ReLU(), nn.Linear(12, 4)).to(device)


training, testing = random_split(Stripes(), [0.8, 0.2])
train_loader, test_loader = DataLoader(training, batch_size=8, shuffle=True), DataLoader(testing, 5)
X, y = next(iter(test_loader))
print(f"X: {X.shape}, y: {y.shape} {y.dtype}")

model, loss_fn = network(), nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.7)
for name, parameter in model.named_parameters():
    print(f"{name} | {parameter.size()} | {parameter.flatten()[:2]}")


def run_epoch(model, optimizer):
    model.train()
    for X, y in train_loader:
        loss = loss_fn(model(X.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
    with torch.inference_mode():
        correct = sum((model(X).argmax(1) == y).type(torch.float).sum().item() for X, y in test_loader)
    print(f"loss: {loss.item():>7f}, accuracy: {100 * correct / len(test_loader.dataset):>0.1f}%")


for _ in range(2):
    run_epoch(model, optimizer)
    schedule.step()
state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "random": torch.get_rng_state()}
torch.save({"epoch": 2, **state}, "checkpoint.pth")
run_epoch(model, optimizer)

checkpoint = torch.load("checkpoint.pth", map_location=device, weights_only=True)
resumed = network()
print(checkpoint["epoch"], resumed.load_state_dict(checkpoint["model"]))
optimizer = torch.optim.SGD(resumed.parameters(), lr=1.0)
optimizer.load_state_dict(checkpoint["optimizer"])
torch.set_rng_state(checkpoint["random"])
run_epoch(resumed, optimizer)
print(all(torch.equal(a, b) for a, b in zip(model.parameters(), resumed.parameters(), strict=True)))
print(nn.Softmax(dim=1)(resumed(X[:1])), ["top", "upper", "lower", "bottom"][resumed(X)[0].argmax(0)])
