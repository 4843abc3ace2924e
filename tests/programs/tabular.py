"""A classifier for a table, with pandas and scikit-learn on either side of it."""

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_moons
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch import nn

torch.manual_seed(42)
points, labels = make_moons(48, noise=0.1, random_state=0)
table = pd.DataFrame(StandardScaler().fit_transform(points), columns=["x", "y"])
table["side"] = pd.Categorical(np.where(table.x > 0, "right", "left"))
table["label"] = labels

numbers = torch.tensor(pd.get_dummies(table.drop(columns="label")).to_numpy(dtype=float), dtype=torch.float32)
sides = torch.tensor(table.side.cat.codes.values).long()
y = torch.from_numpy(labels).type(torch.float)
X_train, X_test, side_train, side_test, y_train, y_test = train_test_split(numbers, sides, y, random_state=1)
print(type(X_train) is torch.Tensor, X_train.shape, torch.unique(y_train, return_counts=True))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.side = nn.Embedding(2, 2)
        self.layers = nn.Sequential(
            nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.PReLU(), nn.Linear(8, 1)
        )

    def forward(self, numbers, sides):
        return self.layers(torch.cat([numbers, self.side(sides)], 1)).squeeze()


model = Net()
loss_fn = nn.BCEWithLogitsLoss(pos_weight=(y_train == 0).sum() / y_train.sum())
optimizer = torch.optim.Adagrad(params=model.parameters(), lr=0.1)
history = []
for _ in range(5):
    logits = model(X_train, side_train)
    loss = loss_fn(logits, y_train)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    correct = torch.eq(y_train, torch.round(torch.sigmoid(logits))).sum().item()
    history.append({"loss": loss.item(), "accuracy": correct / len(y_train)})
print(pd.DataFrame(history).to_string(float_format="{:.4f}".format))

model.eval()
with torch.inference_mode():
    chances = model(X_test, side_test).sigmoid()
print(confusion_matrix(y_test, chances > 0.5), roc_auc_score(y_test, chances))
print(np.linspace(X_test[:, 0].min() - 0.1, X_test[:, 0].max() + 0.1, 3).tolist())
print(np.mean([chances[0], chances[1]]), pd.Series(chances).idxmax())
