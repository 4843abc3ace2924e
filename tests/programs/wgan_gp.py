"""A Wasserstein critic with a gradient penalty: a second derivative through convolutions."""

import numpy as np
import torch
import torch.autograd as autograd
import torch.nn as nn

torch.manual_seed(2)
np.random.seed(2)
Tensor = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor

generator = nn.Sequential(
    nn.Linear(3, 4 * 3 * 3),
    nn.Unflatten(1, (4, 3, 3)),
    nn.Upsample(scale_factor=2),
    nn.Conv2d(4, 1, 3, padding=1),
    nn.Tanh(),
)
critic = nn.Sequential(
    nn.Conv2d(1, 4, 3, padding=1),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(4, 4, 4, stride=2, padding=1, bias=False),
    nn.InstanceNorm2d(4, affine=True),
    nn.LeakyReLU(0.2),
    nn.Flatten(),
    nn.Linear(4 * 3 * 3, 1),
)
if torch.cuda.is_available():
    generator.cuda()
    critic.cuda()
for_critic = torch.optim.Adam(critic.parameters(), lr=1e-3, betas=(0.0, 0.9))
for_generator = torch.optim.Adam(generator.parameters(), lr=1e-3, betas=(0.0, 0.9))


def penalty(real, fake):
    share = Tensor(np.random.random((real.size(0), 1, 1, 1)))
    between = (share * real + (1 - share) * fake).requires_grad_(True)
    (slopes,) = autograd.grad(
        outputs=critic(between),
        inputs=between,
        grad_outputs=Tensor(real.shape[0], 1).fill_(1.0),
        create_graph=True,
        retain_graph=True,
        only_inputs=True,
    )
    return ((slopes.view(slopes.size(0), -1).norm(2, dim=1) - 1) ** 2).mean()


for step in range(4):
    real, noise = torch.rand(5, 1, 6, 6).type(Tensor), Tensor(np.random.normal(0, 1, (5, 3)))
    fake = generator(noise).data
    for_critic.zero_grad()
    steepness = penalty(real, fake)
    loss = torch.mean(critic(fake)) - torch.mean(critic(real)) + 10 * steepness
    loss.backward()
    for_critic.step()
    print(loss.item(), steepness.item(), critic[0].weight.grad.norm().item())
    if step % 2:
        for_generator.zero_grad()
        (-critic(generator(noise)).mean()).backward()
        for_generator.step()
print(generator(noise)[0, 0, 0].detach())
