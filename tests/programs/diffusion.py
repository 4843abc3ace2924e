"""Denoising diffusion with a two-level U-Net, and an average of its weights."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(11)
STEPS, WIDTH = 5, 4
betas = torch.linspace(1e-2, 0.3, STEPS)
kept = torch.cumprod(1.0 - betas, axis=0)
kept_before = F.pad(kept[:-1], (1, 0), value=1.0)


def at(values, t):
    return values.gather(-1, t).reshape(-1, *(1,) * 3)


class Block(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.conv = nn.Conv2d(inputs, WIDTH, 3, padding="same")
        self.norm, self.time = nn.GroupNorm(2, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)

    def forward(self, x, when):
        scale, shift = self.time(when)[..., None, None].chunk(2, dim=1)
        return F.silu(self.norm(self.conv(x)) * (1 + scale) + shift)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.up = Block(1), Block(WIDTH), Block(2 * WIDTH)
        self.out = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, x, t):
        angles = torch.outer(t.float(), torch.exp(-math.log(100) * torch.arange(WIDTH // 2)))
        when = torch.cat((angles.sin(), angles.cos()), dim=-1)
        skip = self.down(x, when)
        low = self.middle(F.max_pool2d(skip, 2), when)
        flat = low.flatten(2)
        weights = torch.einsum("bci,bcj->bij", flat, flat).mul(WIDTH**-0.5).softmax(dim=-1)
        low = low + torch.einsum("bij,bcj->bci", weights, flat).view_as(low)
        high = F.interpolate(low, size=skip.shape[-2:], mode="bilinear", align_corners=False)
        return self.out(self.up(torch.cat([high, skip], dim=1), when))


model = UNet()
average = copy.deepcopy(model).eval()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1e-2, total_steps=5, pct_start=0.4)
for _ in range(4):
    clean = torch.rand(3, 1, 6, 6).round() * 2 - 1
    t, noise = torch.randint(0, STEPS, (3,)).long(), torch.randn_like(clean)
    loss = F.huber_loss(model(at(kept.sqrt(), t) * clean + at((1 - kept).sqrt(), t) * noise, t), noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    for slow, fast in zip(average.parameters(), model.parameters(), strict=True):
        slow.data.mul_(0.5).add_(fast.data, alpha=0.5)
    print(t.tolist(), loss.item())

with torch.no_grad():
    x = torch.randn((1, 1, 6, 6))
    for i in reversed(range(STEPS)):
        guess = average(x, torch.full((1,), i, dtype=torch.long))
        x = (x - betas[i] / torch.sqrt(1 - kept[i]) * guess) * torch.rsqrt(1 - betas[i])
        x += (betas[i] * (1 - kept_before[i]) / (1 - kept[i])).sqrt() * torch.randn_like(x)
print(x[0, 0, 0], ((x.clamp(-1, 1) + 1) * 4).to(torch.uint8)[0, 0])
