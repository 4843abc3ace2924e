"""A GRU encoder and a decoder with additive attention learn to reverse padded sequences."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch import optim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, RandomSampler

torch.manual_seed(3)
PAD, START, WORDS, HIDDEN = 0, 1, 8, 10
rng = np.random.default_rng(0)
sentences = [torch.LongTensor(rng.integers(2, WORDS, size=length)) for length in (3, 5, 2, 4, 5, 3)]


def collate(batch):
    targets = [sentence.flip(0) for sentence in batch]
    return pad_sequence(batch, batch_first=True), pad_sequence(targets, batch_first=True, padding_value=PAD)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, HIDDEN, padding_idx=PAD)
        self.encoder = nn.GRU(HIDDEN, HIDDEN // 2, batch_first=True, bidirectional=True)
        self.query, self.key = nn.Linear(HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.score = nn.Linear(HIDDEN, 1, bias=False)
        self.decoder = nn.GRU(2 * HIDDEN, HIDDEN, batch_first=True)
        self.out = nn.Linear(HIDDEN, WORDS)

    def forward(self, source, target=None):
        lengths = (source != PAD).sum(1)
        packed = pack_padded_sequence(self.embedding(source), lengths, batch_first=True, enforce_sorted=False)
        packed, state = self.encoder(packed)
        memory, _ = pad_packed_sequence(packed, batch_first=True)
        state = torch.cat([state[-2], state[-1]], dim=1)[None]
        word = torch.empty(len(source), 1, dtype=torch.long).fill_(START)
        outputs, looks = [], []
        for i in range(source.size(1)):
            scores = self.score(torch.tanh(self.query(state.permute(1, 0, 2)) + self.key(memory))).squeeze(2)
            scores[torch.arange(source.size(1))[None, :] >= lengths[:, None]] = -1e6
            looks.append(F.softmax(scores, dim=-1).unsqueeze(1))
            step = torch.cat((self.embedding(word), torch.bmm(looks[-1], memory)), dim=2)
            output, state = self.decoder(step, state)
            outputs.append(self.out(output))
            word = (
                outputs[-1].topk(1)[1].squeeze(-1).detach() if target is None else target[:, i].unsqueeze(1)
            )
        return F.log_softmax(torch.cat(outputs, dim=1), dim=-1), torch.cat(looks, dim=1)


model = Translator()
loader = DataLoader(sentences, sampler=RandomSampler(sentences), batch_size=3, collate_fn=collate)
optimizer, criterion = optim.Adam(model.parameters(), lr=0.02), nn.NLLLoss(ignore_index=PAD)
for _ in range(3):
    for source, target in loader:
        optimizer.zero_grad()
        loss = criterion(model(source, target)[0].permute(0, 2, 1), target)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1)
        optimizer.step()
        print(tuple(source.shape), loss.item())

with torch.no_grad():
    guesses, looks = model(sentences[0].view(1, -1))
print([word.item() for word in guesses.argmax(-1).squeeze()], looks[0], model.embedding.weight[PAD].any())
