"""A variational autoencoder, with its KL term both by formula and from distributions."""

import torch
from torch import nn, optim
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

torch.manual_seed(1)
images = torch.bernoulli(torch.rand(1, 1, 4, 4).expand(24, -1, -1, -1))


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(16, 10), nn.ELU(), nn.Linear(10, 4))
        self.decoder = nn.Sequential(
            nn.Linear(2, 10), nn.Softplus(), nn.Linear(10, 16), nn.Sigmoid(), nn.Unflatten(1, (1, 4, 4))
        )

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=-1)
        std = torch.exp(0.5 * logvar)
        return self.decoder(mu + torch.randn_like(std) * std), mu, logvar


model = VAE()
optimizer = optim.Adam(model.parameters(), lr=1e-2)
schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=3)
for epoch in range(3):
    for batch in images[torch.randperm(len(images))].split(12):
        optimizer.zero_grad()
        rebuilt, mu, logvar = model(batch)
        kl = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
        loss = F.binary_cross_entropy(rebuilt, batch, reduction="sum") + kl
        loss.backward()
        optimizer.step()
    schedule.step()
    print(f"epoch {epoch}: loss {loss.item() / len(batch):.4f}, rate {schedule.get_last_lr()[0]:.5f}")

posterior = Normal(mu, (logvar / 2).exp())
print(posterior, kl.item(), kl_divergence(posterior, Normal(0, 1)).sum().item())
print(posterior.log_prob(posterior.rsample()).sum(-1)[:3].detach())
with torch.no_grad():
    quantiles = Normal(0.0, 1.0).icdf(torch.linspace(0.1, 0.9, 2))
    grid = torch.stack(torch.meshgrid(quantiles, quantiles, indexing="ij"), dim=-1).flatten(0, 1)
    print(model.decoder(grid).mean(dim=[1, 2, 3]))
