"""A bigram model of names: first by counting, then as one layer trained by gradient descent."""

import torch
import torch.nn.functional as F

words = ["ada", "alan", "barbara", "claude", "donald", "edsger", "frances", "grace", "john", "ken", "radia"]
letters = [".", *sorted(set("".join(words)))]
number = {letter: i for i, letter in enumerate(letters)}
pairs = [(number[a], number[b]) for word in words for a, b in zip(f".{word}", f"{word}.", strict=True)]

N = torch.zeros((len(letters), len(letters)), dtype=torch.int32)
for first, second in pairs:
    N[first, second] += 1
print(N[0], N.sum(), N[1, :].max().item())

P = (N + 1).float()
P /= P.sum(1, keepdims=True)
g = torch.Generator().manual_seed(2147483647)
for _ in range(5):
    name, ix = "", 0
    while ix := torch.multinomial(P[ix], num_samples=1, replacement=True, generator=g).item():
        name += letters[ix]
    print(name)

log_likelihood = 0.0
for first, second in pairs:
    log_likelihood += torch.log(P[first, second])
print(f"{log_likelihood=}, mean {-log_likelihood / len(pairs):.4f}")

xs, ys = torch.tensor(pairs).T
W = torch.randn((len(letters), len(letters)), generator=g, requires_grad=True)
for _ in range(5):
    counts = (F.one_hot(xs, num_classes=len(letters)).float() @ W).exp()
    probs = counts / counts.sum(1, keepdim=True)
    loss = -probs[torch.arange(xs.nelement()), ys].log().mean() + 0.01 * (W**2).mean()
    W.grad = None
    loss.backward()
    W.data += -20 * W.grad
    print(loss)
print(probs.shape, probs[0, :6])
print(torch.multinomial(probs[:3], 4, generator=g))
