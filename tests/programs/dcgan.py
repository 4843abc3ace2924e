"""A deep convolutional GAN on 8×8 images."""

import torch
import torch.nn as nn
import torch.optim as optim
import torch.utils.data

torch.manual_seed(999)
torch.use_deterministic_algorithms(True)
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
loader = torch.utils.data.DataLoader(torch.rand(12, 1, 8, 8) * 2 - 1, batch_size=6, shuffle=True)


def initialise(layer):
    kind = layer.__class__.__name__
    if "Conv" in kind:
        nn.init.normal_(layer.weight.data, 0.0, 0.2)
    elif "BatchNorm" in kind:
        layer.weight.data.normal_(1.0, 0.02)
        layer.bias.data.fill_(0)


generator = nn.Sequential(
    nn.ConvTranspose2d(5, 6, 4, 1, 0, bias=False),
    nn.BatchNorm2d(6),
    nn.ReLU(True),
    nn.ConvTranspose2d(6, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
).apply(initialise)
judge = nn.Sequential(
    nn.Conv2d(1, 4, 4, 2, 1, bias=False),
    nn.BatchNorm2d(4),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(4, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
).apply(initialise)
generator, judge = generator.to(device), judge.to(device)
print(generator, judge, sep="\n")

criterion = nn.BCELoss()
fixed_noise = torch.randn(2, 5, 1, 1, device=device)
for_generator, for_judge = (optim.Adam(n.parameters(), 2e-3, (0.5, 0.999)) for n in (generator, judge))
for epoch in range(2):
    for real in loader:
        judge.zero_grad()
        label = torch.full((real.size(0),), 1.0, dtype=torch.float, device=device)
        on_real = criterion(judge(real.to(device)).view(-1), label)
        on_real.backward()
        fake = generator(torch.randn(real.size(0), 5, 1, 1, device=device))
        on_fake = criterion(judge(fake.detach()).view(-1), label.fill_(0))
        on_fake.backward()
        for_judge.step()

        generator.zero_grad()
        verdict = judge(fake).view(-1)
        fooling = criterion(verdict, label.fill_(1))
        fooling.backward()
        for_generator.step()
        print(epoch, (on_real + on_fake).item(), fooling.item(), verdict.mean().item())

with torch.no_grad():
    print(generator.eval()(fixed_noise).detach().cpu()[:, 0, 0, :4])
print(generator[1].running_var, generator[1].num_batches_tracked)
torch.use_deterministic_algorithms(False)
