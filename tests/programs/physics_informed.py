"""A network learns the heat equation from its own derivatives."""

import torch
from torch import nn
from torch.autograd.functional import hessian, jacobian

torch.manual_seed(123)
net = nn.Sequential(nn.Linear(2, 10), nn.Tanh(), nn.Linear(10, 10), nn.SiLU(), nn.Linear(10, 1)).double()
axis = torch.linspace(0, 1, 5, dtype=torch.float64)
x, t = (grid.reshape(-1, 1).requires_grad_() for grid in torch.meshgrid(axis, axis, indexing="xy"))
start = torch.hstack([axis[:, None], torch.zeros_like(axis)[:, None]])


def slope(of, by):
    return torch.autograd.grad(of, by, torch.ones_like(of), create_graph=True)[0]


def closure():
    optimizer.zero_grad()
    u = net(torch.cat([x, t], axis=1))
    residual = slope(u, t) - 0.1 * slope(slope(u, x), x)
    loss = residual.square().mean() + nn.MSELoss()(net(start).squeeze(), torch.sin(torch.pi * axis))
    loss.backward()
    return loss


optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.2)
for step in range(8):
    loss = optimizer.step(closure)
    plateau.step(loss.item())
    print(f"step {step}: loss {loss.item():.6e}, rate {optimizer.param_groups[0]['lr']}")

point = start[2]
curvature = hessian(lambda p: net(p).sum(), point)
print(jacobian(net, point), curvature, torch.linalg.eigh(curvature).eigenvalues, sep="\n")
error = net(start).detach().ravel() - torch.sin(torch.pi * axis)
print(torch.linalg.norm(error, 2) / torch.linalg.norm(axis))
