"""A vision transformer written with einops, and a hook that reads its attention."""

import torch
from einops import rearrange, reduce, repeat
from einops.layers.torch import Rearrange
from torch import nn

torch.manual_seed(42)
torch.backends.cudnn.benchmark = False
WIDTH = 12


class ViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Sequential(
            Rearrange("b c (h i) (w j) -> b (h w) (i j c)", i=3, j=3), nn.Linear(18, WIDTH)
        )
        self.token = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.places = nn.Parameter(torch.empty(1, 5, WIDTH).normal_(std=0.02))
        layer = nn.TransformerEncoderLayer(WIDTH, 3, 16, 0.0, "gelu", batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2, enable_nested_tensor=False)
        self.pool = nn.MultiheadAttention(WIDTH, num_heads=2, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3))

    def forward(self, images):
        x = torch.cat([repeat(self.token, "1 1 d -> b 1 d", b=len(images)), self.patches(images)], dim=1)
        x += self.places
        x = self.encoder(x)
        pooled, _ = self.pool(query=x[:, :1], key=x[:, 1:], value=x[:, 1:])
        return self.head(pooled[:, 0] + reduce(x, "b n d -> b d", "mean"))


model = ViT()
print(model.encoder)
images, labels = torch.randn(6, 2, 6, 6), torch.tensor([0, 1, 2] * 2)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones=[2], gamma=0.1)
for _ in range(4):
    scores = model(images)
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)(scores, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    print(loss.item(), (scores.argmax(dim=-1) == labels).float().mean())

seen = []
handle = model.pool.register_forward_hook(lambda module, inputs, output: seen.append(output[1]))
with torch.no_grad():
    model.eval()(images[:1])
handle.remove()
print(rearrange(seen[0], "1 1 (h w) -> h w", h=2))
