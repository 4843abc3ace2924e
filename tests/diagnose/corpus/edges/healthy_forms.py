"""Healthy programs that lie near the edge of a rule."""

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim

from ..courses.common import batches, blobs, images, linear, photos, reviews, signals, tags, text
from .common import STEPS, adam, fit, mlp, step, train


def fasttext(watch):
    """fastText: averaged embeddings, a hidden projection and a classifier."""
    x, y = reviews()

    class FastText(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.hidden, self.out = nn.Embedding(40, 16), nn.Linear(16, 8), nn.Linear(8, 2)

        def forward(self, x):
            return self.out(self.hidden(self.emb(x).mean(1)))

    return fit(watch, FastText(), x, y)


def dlinear_forecast(watch):
    """A linear forecaster: one layer over time, one over the channels."""
    x = torch.randn(256, 3, 12)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.time, self.channels = nn.Linear(12, 4), nn.Linear(3, 1)

        def forward(self, x):
            return self.channels(self.time(x).transpose(1, 2)).squeeze(-1)

    return fit(watch, Net(), x, x[:, 0, -4:], F.mse_loss)


def pairwise_auc_loss(watch):
    """A hinge on every pair of a positive and a negative example."""
    x, y = blobs(k=2)
    model = mlp(10, 16, 1)
    opt = adam(model)
    with watch(model) as run:
        for pos, _ in batches(x[y == 1], y[y == 1], STEPS):
            neg = x[y == 0][torch.randint(0, int((y == 0).sum()), (32,))]
            step(opt, F.relu(1 - (model(pos) - model(neg).squeeze(1))).mean())
    return run


def hand_written_attention_on_one_sentence(watch):
    """A tagger reads one unbatched sentence at a time, with a softmax over its words."""
    x, _ = reviews()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.gate, self.out = nn.Embedding(40, 16), nn.Linear(16, 16), nn.Linear(16, 2)

        def forward(self, words):
            h = self.emb(words)
            return self.out(h + (self.gate(h).softmax(0) * h).sum(0))

    model = Net()
    opt = adam(model, lr=0.03)
    with watch(model) as run:
        for i in range(STEPS):
            step(opt, F.cross_entropy(model(x[i % 256]), (x[i % 256] >= 20).long()))
    return run


def windows_of_a_corpus_unbatched(watch):
    """A character LSTM reads one window at a time, picked by a tensor of positions."""
    tokens = text()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.lstm, self.out = nn.Embedding(12, 8), nn.LSTM(8, 16), nn.Linear(16, 12)

        def forward(self, s):
            return self.out(self.lstm(self.emb(s))[0])

    model = Net()
    opt = adam(model, lr=0.03)
    with watch(model) as run:
        for _ in range(STEPS):
            at = np.random.randint(1900) + torch.arange(12)
            step(opt, F.cross_entropy(model(tokens[at]), tokens[at + 1]))
    return run


def generalised_cross_entropy(watch):
    """Generalised cross-entropy: nll_loss picks each example's own probability."""
    x, y = blobs()

    def gce(out, y):
        p = -F.nll_loss(out.softmax(1), y, reduction="none")
        return ((1 - p**0.7) / 0.7).mean()

    return fit(watch, mlp(10, 16, 3), x, y, gce)


def fine_tune_copied_weights(watch):
    """Weights of a trained network are copied in, and fine-tuned gently."""
    x, y = blobs(noise=1.5)
    old, model = mlp(10, 32, 3), mlp(10, 32, 3)
    train(old, adam(old), x, y, steps=40)
    with torch.no_grad():
        for p, q in zip(model.parameters(), old.parameters(), strict=True):
            p.copy_(q)
    return fit(watch, model, x, y, optimizer=optim.SGD(model.parameters(), lr=1e-4))


def pruned_then_tuned(watch):
    """A trained network is pruned by a mask, then fine-tuned gently."""
    x, y = blobs(noise=1.5)
    model = mlp(10, 32, 3)
    train(model, adam(model), x, y, steps=40)
    model.zero_grad()
    with torch.no_grad():
        for p in model.parameters():
            p.mul_(p.abs() > p.abs().median() / 2)
    return fit(watch, model, x, y, optimizer=optim.SGD(model.parameters(), lr=2e-4))


def adversarial_training_fgsm(watch):
    """FGSM training of a net with dropout and batch norm."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            delta = torch.zeros_like(xb, requires_grad=True)
            (g,) = torch.autograd.grad(F.cross_entropy(model(xb + delta), yb), delta)
            step(opt, F.cross_entropy(model(xb + 0.1 * g.sign()), yb))
    return run


def hard_example_mining(watch):
    """Each batch is scored without gradients, and the hardest half is trained on."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            with torch.no_grad():
                hard = F.cross_entropy(model(xb), yb, reduction="none").topk(16).indices.tolist()
            step(opt, F.cross_entropy(model(xb[hard]), yb[hard]))
    return run


def mc_dropout_accuracy(watch):
    """Monte Carlo dropout: ten noisy copies of the test set go through at once."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3))
    with watch(model) as run:
        train(model, adam(model), x, y)
        with torch.no_grad():
            ps = torch.stack([model(x[:64]).softmax(1) for _ in range(10)])
        run.log(accuracy=(ps.mean(0).argmax(1) == y[:64]).float().mean())
    return run


def a3c_gradient_transfer(watch):
    """A worker's gradients are handed to a shared model, as in A3C."""
    x, y = blobs()
    shared, local = mlp(10, 16, 3), mlp(10, 16, 3)
    opt = adam(shared)
    with watch(shared, local) as run:
        for xb, yb in batches(x, y, STEPS):
            local.load_state_dict(shared.state_dict())
            local.zero_grad()
            F.cross_entropy(local(xb), yb).backward()
            for p, q in zip(shared.parameters(), local.parameters(), strict=True):
                p.grad = q.grad
            opt.step()
    return run


def dp_sgd_microbatches(watch):
    """DP-SGD: the gradient of each example is clipped, and their noisy sum is applied."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = adam(model, lr=0.03)
    with watch(model) as run:
        for xb, yb in batches(x, y, max(10, STEPS // 6), 6):
            total = [torch.zeros_like(p) for p in model.parameters()]
            for i in range(6):
                model.zero_grad()
                F.cross_entropy(model(xb[i : i + 1]), yb[i : i + 1]).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                for t, p in zip(total, model.parameters(), strict=True):
                    t += p.grad
            for t, p in zip(total, model.parameters(), strict=True):
                p.grad = (t + 0.1 * torch.randn_like(t)) / 6
            opt.step()
    return run


def update_through_numpy(watch):
    """SciPy's way: a flat NumPy vector is written into the weights' own arrays."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            model.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            for p in model.parameters():
                p.detach().numpy()[...] -= 0.2 * p.grad.numpy()
    return run


def gan_with_dropout_and_logged_scores(watch):
    """A GAN with batch norm and dropout; its samples are compared with the data's mean."""
    g = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
    d = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Dropout(0.2), nn.Linear(16, 1))
    og, od, bce, one = adam(g), adam(d), nn.BCEWithLogitsLoss(), torch.ones(32, 1)
    fixed = torch.randn(64, 4)
    with watch(g, d) as run:
        for i in range(STEPS):
            real, fake = 0.3 * torch.randn(32, 2) + 1, g(torch.randn(32, 4))
            step(od, bce(d(real), one) + bce(d(fake.detach()), 0 * one))
            step(og, bce(d(fake), one))
            if i % 10 == 0:
                with torch.no_grad():
                    run.log(gap=(g(fixed).mean(0) - real.mean(0)).norm())
    return run


def ensemble_forward_first(watch):
    """Ten networks compute their losses first, then each is stepped."""
    x, y = blobs()
    nets = nn.ModuleList(mlp(10, 8, 3) for _ in range(10))
    opts = [adam(n, lr=0.03) for n in nets]
    with watch(nets) as run:
        for xb, yb in batches(x, y, STEPS // 6):
            losses = [F.cross_entropy(n(xb), yb) for n in nets]
            for o, loss in zip(opts, losses, strict=True):
                step(o, loss)
    return run


def k_fold_with_val_loss(watch):
    """Three folds in one block, each with a new model; val_loss is logged throughout."""
    x, y = blobs(300)
    model = mlp(10, 16, 3)
    with watch(model) as run:
        for k in range(3):
            for layer in model[::2]:
                layer.reset_parameters()
            opt, held = adam(model), torch.arange(300) % 3 == k
            for _ in range(6):
                train(model, opt, x[~held], y[~held], steps=max(30 // 18, 2))
                with torch.no_grad():
                    run.log(val_loss=F.cross_entropy(model(x[held]), y[held]))
    return run


def ignored_label_minus_one_in_bce(watch):
    """Unknown labels are -1, and their losses are masked out."""
    x, y = tags()
    y[torch.rand(256, 4) < 0.2] = -1

    def masked(out, t):
        return F.binary_cross_entropy_with_logits(out, t, reduction="none")[t >= 0].mean()

    return fit(watch, mlp(10, 16, 4), x, y, masked)


def masked_depth_with_sentinel(watch):
    """A softplus predicts depths; pixels without a reading are -1 and get no weight."""
    x, y = linear()
    y = y.abs() + 0.2
    y[torch.rand(256, 1) < 0.3] = -1
    return fit(
        watch, nn.Sequential(mlp(6, 32, 1), nn.Softplus()), x, y, lambda o, t: ((o - t) ** 2 * (t > 0)).mean()
    )


def style_transfer_from_small_noise(watch):
    """An image starts as faint noise and is optimised to match a random network's features."""
    x, _ = images()
    net = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3))
    wanted, img = net(x[:1]).detach(), (0.001 * torch.randn(1, 1, 8, 8)).requires_grad_()
    opt = optim.Adam([img], lr=0.05)
    with watch(net) as run:
        for _ in range(STEPS):
            step(opt, F.mse_loss(net(img), wanted))
    return run


def rnn_cell_with_small_initial_state(watch):
    """A hand-written RNN starts from a faint random state."""
    x, y = signals()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.i, self.h, self.out = nn.Linear(4, 16), nn.Linear(16, 16), nn.Linear(16, 3)

        def forward(self, x):
            h = 1e-3 * torch.randn(len(x), 16)
            for t in range(8):
                h = torch.tanh(self.i(x[:, t]) + self.h(h))
            return self.out(h)

    return fit(watch, Net(), x, y)


def online_sgd_one_example(watch):
    """Linear regression by SGD, one example at a time."""
    x, y = linear(noise=0.5)
    model = nn.Linear(6, 1)
    opt = optim.SGD(model.parameters(), lr=0.03)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS, 1):
            step(opt, F.mse_loss(model(xb), yb))
    return run


def pixels_scaled_through_numpy(watch):
    """Each batch is scaled in place through its NumPy view."""
    x, y = photos()
    model = mlp(64, 16, 4)
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x.flatten(1), y, STEPS):
            xb = xb.float()
            xb.numpy()[:] /= 255
            step(opt, F.cross_entropy(model(xb), yb))
    return run


def nonlinearity_beside_a_skip(watch):
    """The only nonlinearity is added to its own input."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(10, 16), nn.Linear(16, 3)

        def forward(self, x):
            h = self.a(x)
            return self.b(h + h.relu())

    return fit(watch, Net(), x, y)


def sequence_first_classifier(watch):
    """An LSTM is given (time, batch, features), as its default expects."""
    x, y = signals()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.out = nn.LSTM(4, 16), nn.Linear(16, 3)

        def forward(self, x):
            return self.out(self.lstm(x)[0][-1])

    model, steps_first = Net(), x[:32].transpose(0, 1).contiguous()
    opt = adam(model)
    with watch(model) as run:
        for _ in range(30):
            step(opt, F.cross_entropy(model(steps_first), y[:32]))
    return run


def batch_cut_from_a_run_of_tokens(watch):
    """Each batch is a run of the text, viewed as rows."""
    tokens, model = text(), nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 12))
    opt = adam(model)
    with watch(model) as run:
        for i in range(30):
            run_of_text = tokens[32 * i : 32 * i + 33]
            x, y = run_of_text[:-1].view(4, 8), run_of_text[1:].view(4, 8)
            step(opt, F.cross_entropy(model(x).view(-1, 12), y.view(-1)))
    return run


def packed_by_its_own_padding(watch):
    """A GRU packs each batch by the lengths that it counts from the padding."""
    x, y = reviews()
    x = (x + 1) * (torch.arange(x.shape[1]) < torch.randint(3, x.shape[1], (len(x), 1)))

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.out = nn.Embedding(41, 8), nn.Linear(16, 2)
            self.gru = nn.GRU(8, 8, batch_first=True, bidirectional=True)

        def forward(self, words):
            packed = nn.utils.rnn.pack_padded_sequence(self.emb(words), (words != 0).sum(1), True, False)
            return self.out(torch.cat(tuple(self.gru(packed)[1]), 1))

    return fit(watch, Net(), x, y, steps=30)


def as_many_positions_as_words(watch):
    """A tagger's sequences are as long as its output is wide, and only some positions are scored."""
    x, _ = reviews()
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    model, words = nn.Sequential(nn.Embedding(40, 8), layer, nn.Linear(8, 8)), x[:5]
    opt, is_scored = adam(model), torch.arange(40).view(5, 8) % 5 < 2
    with watch(model) as run:
        for _ in range(30):
            step(opt, F.cross_entropy(model(words)[is_scored], words[is_scored] % 8))
    return run
