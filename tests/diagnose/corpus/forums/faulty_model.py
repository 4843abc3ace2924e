"""Mistakes in the model's wiring."""

import copy
import itertools

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from . import common


def same_layer_called_twice(watch):
    """unused-parameter: a pasted line calls conv2 again where conv3 was meant."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1 = nn.Conv1d(1, 8, 3)
            self.conv2 = nn.Conv1d(8, 8, 3)
            self.conv3 = nn.Conv1d(8, 8, 3)  # guilty
            self.fc = nn.Linear(8, 3)

        def forward(self, x):
            x = F.gelu(self.conv1(x))
            x = F.gelu(self.conv2(x))
            x = F.gelu(self.conv2(x))  # guilty
            return self.fc(x.amax(-1))

    x, y = common.waves()
    net = Net()
    opt = optim.AdamW(net.parameters(), lr=0.01)
    with watch(net) as run:
        for xb, yb in common.batches(30, 32, x.mT, y):
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
            opt.zero_grad()
    return run


def positions_never_added(watch):
    """unused-parameter: the position table is declared but never added to the patches."""

    class RowTransformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.patch = nn.Linear(8, 16)
            self.position = nn.Parameter(0.02 * torch.randn(1, 8, 16))  # guilty
            self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
            self.head = nn.Linear(16, 3)

        def forward(self, image):
            tokens = self.patch(image.squeeze(1))  # guilty
            return self.head(self.block(tokens).mean(1))

    loader = DataLoader(TensorDataset(*common.shapes(96)), batch_size=16, shuffle=True)
    net = RowTransformer()
    opt = optim.AdamW(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for image, label in itertools.chain.from_iterable(itertools.repeat(loader, 5)):
            opt.zero_grad()
            F.cross_entropy(net(image), label).backward()
            opt.step()
    return run


def capital_x_from_the_notebook(watch):
    """input-ignored: forward takes x but reads X, the sample batch from an earlier cell."""
    data, labels = common.waves(128, 8)
    X = data[:32]

    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.RNN(1, 12, batch_first=True)
            self.fc = nn.Linear(12, 3)

        def forward(self, x):
            h0 = torch.zeros(1, x.size(0), 12)
            out, _ = self.rnn(X, h0)  # guilty
            return self.fc(out[:, -1])

    net = Classifier()
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for xb, yb in common.batches(50, 32, data, labels):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def ids_from_the_shape_check(watch):
    """input-ignored: the recommender looks up the ids left over from a shape check."""
    pairs = torch.randint(0, 12, (400, 2))
    rating = torch.randn(12)[pairs[:, 0]] + torch.randn(12)[pairs[:, 1]]
    sample = pairs[:40]

    class Recommender(nn.Module):
        def __init__(self):
            super().__init__()
            self.users, self.items = nn.Embedding(12, 6), nn.Embedding(12, 6)
            self.score = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 1))

        def forward(self, batch):
            both = torch.cat([self.users(sample[:, 0]), self.items(sample[:, 1])], 1)  # guilty
            return self.score(both).squeeze(1)

    net = Recommender()
    opt = optim.SGD(net.parameters(), lr=0.03)
    with watch(net) as run:
        for _epoch in range(3):
            for rows in torch.randperm(400).view(10, 40):
                opt.zero_grad()
                F.mse_loss(net(pairs[rows]), rating[rows]).backward()
                opt.step()
    return run


def relu_result_dropped(watch):
    """no-nonlinearity: the activation's result is thrown away."""

    class Deep(nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in itertools.pairwise(sizes))
            self.out = nn.Linear(sizes[-1], 1)

        def forward(self, x):
            for layer in self.hidden:
                x = layer(x)  # guilty
                F.relu(x)  # guilty
            return self.out(x).flatten()

    x, y = common.rings()
    net = Deep([2, 16, 32, 16])
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for _ in range(60):
            opt.zero_grad()
            F.binary_cross_entropy_with_logits(net(x), y.float()).backward()
            opt.step()
    return run


def leaky_relu_with_slope_true(watch):
    """no-nonlinearity: LeakyReLU(True) sets the slope to 1, not inplace."""
    x, y = common.waves(192)
    layers = []
    for fan_in, fan_out in [(1, 6), (6, 8), (8, 8)]:
        layers += [nn.Conv1d(fan_in, fan_out, 3), nn.LeakyReLU(True)]  # guilty
    net = nn.Sequential(*layers, nn.AvgPool1d(2), nn.Flatten(), nn.Linear(24, 3))  # guilty
    opt = optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
    with watch(net) as run:
        for xb, yb in common.batches(50, 32, x.transpose(1, 2), y):
            loss = F.cross_entropy(net(xb), yb)
            net.zero_grad()
            loss.backward()
            opt.step()
    return run


def segmenter_gives_probabilities(watch):
    """double-softmax: per-pixel probabilities are reshaped and passed to cross-entropy."""
    images, kind = common.shapes(64)
    masks = (images[:, 0] > 0.5).long() * (kind.view(-1, 1, 1) + 1)
    net = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 4, 1),
        nn.Softmax2d(),  # guilty
    )
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for image, mask in common.batches(30, 8, images, masks):
            pixels = net(image).permute(0, 2, 3, 1).contiguous().view(-1, 4)
            loss = F.cross_entropy(pixels, mask.flatten())  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def link_scores_squashed_twice(watch):
    """double-softmax: edge probabilities go into a loss that applies the sigmoid itself."""

    class LinkPredictor(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(8, 16), nn.Linear(16, 6)

        def forward(self, x, adjacency, edges):
            z = self.b(torch.tanh(adjacency @ self.a(x)))
            return (z[edges[:, 0]] * z[edges[:, 1]]).sum(-1).sigmoid()  # guilty

    x, adjacency, _ = common.communities()
    real = (adjacency > 0).nonzero()
    net = LinkPredictor()
    criterion = nn.BCEWithLogitsLoss()  # guilty
    opt = optim.Adam(net.parameters(), lr=0.01)
    target = torch.cat([torch.ones(64), torch.zeros(64)])
    with watch(net) as run:
        for (positive,) in common.batches(70, 64, real):
            edges = torch.cat([positive, torch.randint(0, 60, (64, 2))])
            opt.zero_grad()
            criterion(net(x, adjacency, edges), target).backward()  # guilty
            opt.step()
    return run


def td_target_is_a_matrix(watch):
    """accidental-broadcast: gathered Q-values (N, 1) are compared with targets (N,)."""
    q = nn.Sequential(nn.Linear(3, 24), nn.ReLU(), nn.Linear(24, 2))
    frozen = copy.deepcopy(q).requires_grad_(False)
    opt = optim.Adam(q.parameters(), lr=5e-3)
    with watch(q) as run:
        for step in range(90):
            state, action = torch.randn(32, 3), torch.randint(0, 2, (32,))
            reward = state[:, 0] * (2 * action - 1)
            target = reward + 0.5 * frozen(torch.randn(32, 3)).max(1).values
            chosen = q(state).gather(1, action.unsqueeze(1))  # guilty
            loss = (target - chosen).pow(2).mean()  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
            if step % 20 == 19:
                frozen.load_state_dict(q.state_dict())
    return run


def quantile_loss_with_a_column(watch):
    """accidental-broadcast: column targets from the scaler meet squeezed predictions."""

    def pinball(prediction, truth, tau=0.8):
        error = truth - prediction  # guilty
        return torch.maximum(tau * error, (tau - 1) * error).mean()

    features = np.random.randn(240, 5).astype("float32")
    demand = (0.6 * features[:, 0] - 0.8 * features[:, 3]).reshape(-1, 1)  # guilty
    loader = DataLoader(TensorDataset(torch.tensor(features), torch.tensor(demand)), batch_size=24)
    net = nn.Sequential(nn.Linear(5, 16), nn.Mish(), nn.Linear(16, 1))
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _epoch in range(3):
            for xb, yb in loader:
                opt.zero_grad()
                pinball(net(xb).squeeze(), yb).backward()  # guilty
                opt.step()
    return run


def bidirectional_state_viewed(watch):
    """batch-mixing: the (2, N, H) final state is viewed as (N, 2H)."""

    class BiGru(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(20, 8)
            self.gru = nn.GRU(8, 8, batch_first=True, bidirectional=True)
            self.fc = nn.Linear(16, 2)

        def forward(self, words):
            _, state = self.gru(self.embed(words))
            return self.fc(state.view(len(words), -1))  # guilty

    words, y = common.reviews(256, 6)
    net = BiGru()
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for xb, yb in common.batches(30, 24, words, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            opt.step()
    return run


def attention_pooled_over_the_batch(watch):
    """batch-mixing: the pooling weights are normalised over examples, not over the bag."""

    class BagClassifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.phi = nn.Sequential(nn.Linear(3, 16), nn.Tanh())
            self.attend = nn.Linear(16, 1, bias=False)
            self.rho = nn.Linear(16, 1)

        def forward(self, bags):
            h = self.phi(bags)
            weights = torch.softmax(self.attend(h), dim=0)  # guilty
            return self.rho((weights * h).sum(1))

    bags = torch.randn(256, 6, 3)
    y = (bags[:, :, :1].amax(1) > 1.2).float()
    net = BagClassifier()
    opt = optim.RMSprop(net.parameters(), lr=3e-3)
    with watch(net) as run:
        for xb, yb in common.batches(80, 32, bags, y):
            loss = F.binary_cross_entropy_with_logits(net(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def centred_convolution_language_model(watch):
    """future-leak: the convolution is padded on both sides, so it sees the next token."""

    class ConvLM(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(12, 12)
            self.conv = nn.Conv1d(12, 32, 3, padding=1)  # guilty
            self.out = nn.Conv1d(16, 12, 1)

        def forward(self, tokens):
            return self.out(F.glu(self.conv(self.embed(tokens).transpose(1, 2)), dim=1))  # guilty

    text = common.chains(256, 13)
    net = ConvLM()
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for (rows,) in common.batches(60, 16, text):
            opt.zero_grad()
            F.cross_entropy(net(rows[:, :-1]), rows[:, 1:]).backward()
            opt.step()
    return run


def float_mask_of_ones(watch):
    """future-leak: a 0/1 float mask is added to the attention scores, and hides nothing."""

    class TimeFirstLM(nn.Module):
        def __init__(self):
            super().__init__()
            self.token = nn.Embedding(12, 16)
            self.place = nn.Parameter(torch.randn(8, 1, 16))
            self.attention = nn.MultiheadAttention(16, 2)
            self.out = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 12))

        def forward(self, tokens):
            h = self.token(tokens) + self.place
            mask = torch.triu(torch.ones(8, 8), diagonal=1)  # guilty
            mixed, _ = self.attention(h, h, h, attn_mask=mask)  # guilty
            return self.out(h + mixed)

    net = TimeFirstLM()
    opt = optim.AdamW(net.parameters(), lr=0.02)
    with watch(net) as run:
        for _ in range(70):
            text = common.chains(24).T.contiguous()
            loss = F.cross_entropy(net(text[:-1]).flatten(0, 1), text[1:].flatten())
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sigmoid_decoder_for_normalised_images(watch):
    """loss-target-mismatch: images normalised to -1..1 are reconstructed through a sigmoid."""
    images, _ = common.shapes()
    images = (images - 0.5) / 0.5  # guilty
    net = nn.Sequential(
        nn.Conv2d(1, 6, 4, stride=2, padding=1),
        nn.ELU(),
        nn.ConvTranspose2d(6, 1, 4, stride=2, padding=1),
        nn.Sigmoid(),  # guilty
    )
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for (clean,) in common.batches(30, 16, images):
            loss = F.mse_loss(net(clean + 0.2 * torch.randn_like(clean)), clean)  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def noise_predicted_through_relu(watch):
    """loss-target-mismatch: the layer builder ends with a ReLU, and half the noise is negative."""
    points, _ = common.rings()
    layers = []
    for a, b in itertools.pairwise([3, 32, 32, 2]):
        layers.extend([nn.Linear(a, b), nn.ReLU()])  # guilty
    nn.init.constant_(layers[-2].bias, 0.3)
    denoiser = nn.Sequential(*layers)  # guilty
    opt = optim.Adam(denoiser.parameters(), lr=2e-3)
    with watch(denoiser) as run:
        for (x0,) in common.batches(70, 64, points):
            t, noise = torch.rand(64, 1), torch.randn(64, 2)
            noisy = (1 - t).sqrt() * x0 + t.sqrt() * noise
            loss = F.mse_loss(denoiser(torch.cat([noisy, t], 1)), noise)  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run
