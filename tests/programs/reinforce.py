"""REINFORCE with a learned baseline and an entropy bonus."""

from collections import deque

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from corridor import Corridor
from torch.distributions import Categorical

torch.manual_seed(543)
body, actor, critic = nn.Linear(2, 8), nn.Linear(8, 2), nn.Linear(8, 1)
nn.init.orthogonal_(body.weight, np.sqrt(2))
optimizer = torch.optim.RMSprop(nn.ModuleList([body, actor, critic]).parameters(), lr=1e-2)
eps = np.finfo(np.float32).eps.item()

world = Corridor()
for episode in range(8):
    state, done, steps, rewards = world.reset(), False, [], []
    while not done:
        features = F.relu(body(torch.from_numpy(state).float().unsqueeze(0)))
        policy = Categorical(F.softmax(actor(features), dim=1))
        action = policy.sample()
        steps.append((policy.log_prob(action), critic(features)[0], policy.entropy()))
        state, reward, done = world.step(action.item())
        rewards.append(reward)

    returns = deque([0])
    for reward in reversed(rewards):
        returns.appendleft(reward + 0.9 * returns[0])
    returns = torch.tensor(returns)[:-1]
    returns = (returns - returns.mean()) / (returns.std() + eps)
    terms = [
        -log_prob * (R - value.item()) + F.smooth_l1_loss(value, torch.tensor([R])) - 0.01 * entropy
        for (log_prob, value, entropy), R in zip(steps, returns, strict=True)
    ]
    optimizer.zero_grad()
    loss = torch.cat(terms).sum()
    loss.backward()
    optimizer.step()
    print(f"episode {episode}: {len(steps)} steps, reward {sum(rewards):.2f}, loss {loss:.4f}")
print(policy.probs.detach())
