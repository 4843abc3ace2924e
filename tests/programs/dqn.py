"""Deep Q-learning with a replay memory and a slowly moving target network."""

import copy
import random

import torch
from corridor import Corridor
from torch import nn, optim

random.seed(1)
torch.manual_seed(1)
device = torch.device("mps" if torch.backends.mps.is_available() else "cpu")
policy = nn.Sequential(nn.Linear(2, 12), nn.ReLU(), nn.Linear(12, 2)).to(device)
target = copy.deepcopy(policy).requires_grad_(False)
optimizer = optim.AdamW(policy.parameters(), lr=1e-2, amsgrad=True)
memory, world = [], Corridor()


def as_state(observation):
    return torch.tensor(observation, dtype=torch.float32, device=device).unsqueeze(0)


def learn():
    states, actions, rewards, followers = zip(*random.sample(memory, 6), strict=True)
    goes_on = torch.tensor(tuple(each is not None for each in followers), dtype=torch.bool)
    future = torch.zeros(6, device=device)
    future[goes_on] = target(torch.cat([each for each in followers if each is not None])).max(1).values
    chosen = policy(torch.cat(states)).gather(1, torch.cat(actions))
    loss = nn.SmoothL1Loss()(chosen, (torch.cat(rewards) + 0.9 * future).unsqueeze(1))
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_value_(policy.parameters(), 0.1)
    optimizer.step()

    mixed = target.state_dict()
    for key, value in policy.state_dict().items():
        mixed[key] = 0.1 * value + 0.9 * mixed[key]
    target.load_state_dict(mixed)
    return loss.item()


for episode in range(6):
    state, losses = as_state(world.reset()), []
    while state is not None:
        if random.random() < 0.5:
            action = torch.tensor([[random.randrange(2)]], dtype=torch.long)
        else:
            with torch.no_grad():
                action = policy(state).max(1).indices.view(1, 1)
        observation, reward, done = world.step(action.item())
        follower = None if done else as_state(observation)
        memory.append((state, action, torch.tensor([reward]), follower))
        state = follower
        if len(memory) >= 8:
            losses.append(learn())
    print(episode, world.steps, losses[-1:])

print(target(as_state(world.reset())))
print(torch.tensor([each[2] for each in memory]).unfold(0, 4, 4).mean(1).view(-1).numpy())
