"""A character GPT with tied weights, trained for a few steps and then sampled."""

import inspect
import math

import torch
import torch.nn as nn
from torch.nn import functional as F

torch.manual_seed(1337)
torch.backends.cuda.matmul.allow_tf32 = True
device = "cuda" if torch.cuda.is_available() else "cpu"
text = "the cat sat on the mat, and the rat ran at the cat. " * 4
alphabet = sorted(set(text))
data = torch.tensor([alphabet.index(c) for c in text], dtype=torch.long)
WINDOW, WIDTH, HEADS = 8, 16, 2


class Block(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.fused = fused and hasattr(F, "scaled_dot_product_attention")
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 32), nn.GELU(approximate="tanh"), nn.Linear(32, WIDTH), nn.Dropout(0.0)
        )
        self.register_buffer("past", torch.tril(torch.ones(WINDOW, WINDOW)).view(1, 1, WINDOW, WINDOW))

    def forward(self, x):
        B, T, C = x.size()
        parts = self.qkv(self.norms[0](x)).split(C, dim=2)
        q, k, v = (part.view(B, T, HEADS, -1).transpose(1, 2) for part in parts)
        if self.fused:
            mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=None, dropout_p=0, is_causal=True)
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            mixed = F.softmax(scores.masked_fill(self.past[:, :, :T, :T] == 0, float("-inf")), dim=-1) @ v
        x = x + self.out(mixed.transpose(1, 2).contiguous().view(B, T, C))
        return x + self.mlp(self.norms[1](x))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleDict(
            {"token": nn.Embedding(len(alphabet), WIDTH), "place": nn.Embedding(WINDOW, WIDTH)}
        )
        self.blocks = nn.Sequential(Block(True), Block(False), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, len(alphabet), bias=False)
        self.tables.token.weight = self.head.weight
        self.apply(self.initialise)

    def initialise(self, module):
        if isinstance(module, nn.Linear | nn.Embedding):
            torch.nn.init.normal_(module.weight, mean=0.0, std=0.1)

    def forward(self, tokens):
        places = torch.arange(0, tokens.shape[1], dtype=torch.long, device=tokens.device)
        return self.head(self.blocks(self.tables.token(tokens) + self.tables.place(places)))

    @torch.no_grad()
    def generate(self, tokens, count, top_k):
        for _ in range(count):
            logits = self(tokens[:, -WINDOW:])[:, -1, :] / 0.8
            best, _ = torch.topk(logits, top_k)
            logits[logits < best[:, [-1]]] = -float("inf")
            tokens = torch.cat((tokens, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
        return tokens


model = GPT().to(device)
print(model)
print(sum(p.numel() for p in model.parameters()) / 1e3, "K parameters")
groups = [
    {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
fused = "fused" in inspect.signature(torch.optim.AdamW).parameters and device == "cuda"
optimizer = torch.optim.AdamW(groups, lr=1e-2, betas=(0.9, 0.95), fused=fused)
scaler = torch.cuda.amp.GradScaler(enabled=False)
losses = torch.zeros(8)
for step in range(len(losses)):
    for group in optimizer.param_groups:
        group["lr"] = 1e-2 * min(1, (step + 1) / 3)
    starts = torch.randint(len(data) - WINDOW, (4,))
    x, y = (torch.stack([data[i + shift : i + shift + WINDOW] for i in starts]) for shift in (0, 1))
    x, y = x.to(device), y.to(device)
    loss = F.cross_entropy(model(x).view(-1, len(alphabet)), y.view(-1), ignore_index=-1)
    scaler.scale(loss).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    optimizer.zero_grad(set_to_none=True)
    losses[step] = loss.item()
    print(f"step {step} | loss {losses[step]:.4f} | norm {norm:.4f}")

model.eval()
for row in model.generate(torch.zeros((2, 1), dtype=torch.long, device=device), 16, top_k=4).tolist():
    print(repr("".join(alphabet[i] for i in row)))
