"""Trains and draws a small model with an installed copy of inbook."""

import inbook as torch
from inbook import nn

assert "site-packages" in torch.__file__, torch.__file__
torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
images, labels = torch.randn(32, 1, 8, 8), torch.randint(2, (32,))
for _ in range(50):
    optimiser.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimiser.step()
assert loss < 0.05, loss
assert "conv2d" in str(torch.show_graph(loss))
print(f"trained to a loss of {loss:.4f}")
