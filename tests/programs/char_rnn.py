"""Guessing a surname's language one letter at a time, in the style of the older tutorials."""

import random
import string

import torch
import torch.nn as nn
from torch.autograd import Variable

random.seed(0)
torch.manual_seed(0)
names = {"Irish": ["obrien", "oneill"], "Polish": ["kowalski", "nowak"], "Japanese": ["sato", "suzuki"]}
languages = list(names)


def spell(name):
    tensor = torch.zeros(len(name), 1, 26)
    for place, letter in enumerate(name):
        tensor[place][0][string.ascii_lowercase.find(letter)] = 1
    return Variable(tensor)


class ByHand(nn.Module):
    def __init__(self):
        super().__init__()
        self.step, self.out, self.softmax = nn.Linear(26 + 8, 8), nn.Linear(8, 3), nn.LogSoftmax(dim=1)

    def forward(self, letters):
        hidden = torch.zeros(1, 8)
        for i in range(letters.size()[0]):
            hidden = self.step(torch.cat((letters[i], hidden), 1)).tanh()
        return self.softmax(self.out(hidden))


class BuiltIn(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn, self.out = kind(26, 8, num_layers=2), nn.Linear(8, 3)

    def forward(self, letters):
        self.rnn.flatten_parameters()
        return self.out(self.rnn(letters)[0][-1]).log_softmax(1)


for model in (ByHand(), BuiltIn(nn.RNN), BuiltIn(nn.LSTM)):
    print(model)
    total = 0
    for _ in range(10):
        language = random.choice(languages)
        model.zero_grad()
        output = model(spell(random.choice(names[language])))
        loss = nn.NLLLoss()(output, torch.LongTensor([languages.index(language)]))
        loss.backward()
        for p in model.parameters():
            p.data.add_(p.grad.data, alpha=-0.2)
        total += loss.data
    print(total / 10)

    confusion = torch.zeros(3, 3)
    for truth, language in enumerate(languages):
        for name in names[language]:
            values, places = model(spell(name)).data.topk(2, 1, True)
            confusion[truth][places[0][0]] += 1
        confusion[truth] = confusion[truth] / confusion[truth].sum()
    print(confusion.numpy(), f"({values[0][0]:.2f}) {languages[places[0][0]]}")
