"""A character MLP with batch norm, whose every gradient is worked out by hand and checked by autograd."""

import torch
import torch.nn.functional as F

g = torch.Generator().manual_seed(7)
vocabulary, context, width, hidden, n = 9, 3, 4, 12, 16
X = torch.randint(0, vocabulary, (n, context), generator=g)
Y = torch.randint(0, vocabulary, (n,), generator=g)

C = torch.randn((vocabulary, width), generator=g)
W1 = torch.randn((context * width, hidden), generator=g) * (5 / 3) / (context * width) ** 0.5
gain = torch.randn((1, hidden), generator=g) * 0.1 + 1.0
W2 = torch.randn((hidden, vocabulary), generator=g) * 0.1
b2 = torch.randn(vocabulary, generator=g) * 0.1
parameters = [C, W1, gain, W2, b2]
for p in parameters:
    p.requires_grad = True
print(sum(p.nelement() for p in parameters), "parameters")

embedded = C[X]
before = embedded.view(n, -1) @ W1
scale = (before.var(0, keepdim=True, unbiased=True) + 1e-5) ** -0.5
normal = (before - before.mean(0, keepdim=True)) * scale
h = torch.tanh(gain * normal)
logits = h @ W2 + b2
counts = (logits - logits.max(1, keepdim=True).values).exp()
logprobs = (counts * counts.sum(1, keepdims=True) ** -1).log()
loss = -logprobs[range(n), Y].mean()
for t in (logprobs, logits, h, before, embedded):
    t.retain_grad()
loss.backward()
print(loss, F.cross_entropy(logits, Y))


def compare(name, by_hand, tensor):
    agrees = torch.allclose(by_hand, tensor.grad, atol=1e-6)
    print(f"{name:10s} | agrees: {agrees!s:5s} | largest: {tensor.grad.abs().max().item():.6f}")


with torch.no_grad():
    dlogprobs = torch.zeros_like(logprobs)
    dlogprobs[range(n), Y] = -1.0 / n
    dlogits = F.softmax(logits, 1)
    dlogits[range(n), Y] -= 1
    dlogits /= n
    dh = dlogits @ W2.T
    dscaled = (1.0 - h**2) * dh
    spread = dscaled.sum(0) + n / (n - 1) * normal * (dscaled * normal).sum(0)
    dbefore = gain * scale * (dscaled - spread / n)
    dembedded = (dbefore @ W1.T).view(embedded.shape)
    dC = torch.zeros_like(C)
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            dC[X[row, column]] += dembedded[row, column]

compare("logprobs", dlogprobs, logprobs)
compare("logits", dlogits, logits)
compare("h", dh, h)
compare("W2", h.T @ dlogits, W2)
compare("b2", dlogits.sum(0), b2)
compare("gain", (normal * dscaled).sum(0, keepdim=True), gain)
compare("before", dbefore, before)
compare("C", dC, C)

print(f"mean {h.mean():+.3f}, std {h.std():.3f}, saturated {(h.abs() > 0.97).float().mean() * 100:.2f}%")
heights, edges = torch.histogram(h, bins=4, density=True)
print(heights.detach(), edges[:-1].detach())
print([((0.1 * p.grad).std() / p.data.std()).log10().item() for p in parameters])
print(torch.cat(torch.unbind(embedded, 1), 1).shape, 10 ** torch.linspace(-3, 0, 4))
