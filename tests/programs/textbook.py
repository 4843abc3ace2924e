"""The kind of helper file that comes with a book. It imports torch for itself."""

import torch
from torch import nn


def best_device():
    return torch.device("cuda:0") if torch.cuda.device_count() else torch.device("cpu")


class Classifier(nn.Module):
    def forward(self, X):
        return self.net(X)

    def summarise(self, shape):
        X = torch.randn(*shape)
        for layer in self.net:
            X = layer(X)
            print(type(layer).__name__, "gives", X.shape)

    def accuracy(self, scores, y):
        return (scores.argmax(axis=1).type(y.dtype) == y).type(torch.float32).mean()


def fit(model, tensors, epochs):
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*tensors), 6, shuffle=True)
    model.to(best_device())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(epochs):
        for X, y in loader:
            scores, y = model(X.to(best_device())), y.to(best_device())
            loss = nn.functional.cross_entropy(scores, y, reduction="none").mean()
            optimizer.zero_grad()
            with torch.no_grad():
                loss.backward()
                norm = torch.sqrt(sum(torch.sum(p.grad**2) for p in model.parameters()))
                if norm > 1:
                    for p in model.parameters():
                        p.grad[:] *= 1 / norm
                optimizer.step()
        print(loss.detach().cpu().numpy(), float(model.accuracy(scores, y)), norm)
