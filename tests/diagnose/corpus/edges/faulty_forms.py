"""Faults in forms that lie near the edge of a rule."""

import math

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim

from ..courses.common import batches, blobs, images, linear, reviews, signals, tags, text, windows
from .common import STEPS, adam, fit, mlp, step, train


def stale_with_shared_embedding(watch):
    """stale-optimizer: the model is made again around the same embedding."""
    x, y = reviews()
    table = nn.Embedding(40, 4)
    model = nn.Sequential(table, nn.Flatten(), mlp(32, 16, 2))
    opt = optim.Adam(model.parameters(), lr=1e-2)  # guilty
    model = nn.Sequential(nn.Embedding.from_pretrained(table.weight), nn.Flatten(), mlp(32, 16, 2))  # guilty
    return fit(watch, model, x, y, optimizer=opt)


def stale_in_second_fold(watch):
    """stale-optimizer: each fold makes a new model, but the optimiser is made once."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = optim.Adam(model.parameters(), lr=1e-2)  # guilty
    with watch(model) as run:
        for _ in range(3):
            train(model, opt, x, y, steps=STEPS // 3)
            model = mlp(10, 16, 3)  # guilty
    return run


def zero_grad_missing_with_accumulation(watch):
    """missing-zero-grad: sixteen batches are accumulated for each step, and never cleared."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = adam(model)
    with watch(model) as run:
        for i, (xb, yb) in enumerate(batches(x, y, 160), 1):
            (F.cross_entropy(model(xb), yb) / 16).backward()  # guilty
            if i % 16 == 0:
                opt.step()  # guilty
    return run


def backward_never_called(watch):
    """missing-step: the loop has no backward(), so step() has nothing to apply."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            opt.zero_grad()
            loss = F.cross_entropy(model(xb), yb)  # guilty
            loss.item()
            opt.step()  # guilty
    return run


def only_scheduler_steps_on_loaded_model(watch):
    """missing-step: a loaded model's gradient norm is logged; only the scheduler steps."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    model.load_state_dict(mlp(10, 16, 3).state_dict())
    opt = adam(model)
    sched = optim.lr_scheduler.StepLR(opt, 10)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()  # guilty
            run.log(grad_norm=model[0].weight.grad.norm())
            sched.step()  # guilty
    return run


def missing_step_with_weight_clipping(watch):
    """missing-step: weights are clamped after each backward, but no step is taken."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()  # guilty
            for p in model.parameters():
                p.data.clamp_(-1, 1)
    return run


def decoder_optimizer_never_steps(watch):
    """missing-step: of the encoder's and the decoder's optimisers, only the second steps."""
    x, y = blobs()
    enc, dec = mlp(10, 16, 4), mlp(4, 16, 10)
    oe, od = adam(enc), adam(dec)
    with watch(enc, dec) as run:
        for xb, _ in batches(x, y, STEPS):
            oe.zero_grad()
            od.zero_grad()
            F.mse_loss(dec(enc(xb)), xb).backward()  # guilty
            od.step()  # guilty
    return run


def validation_accuracy_by_numpy(watch):
    """wrong-mode: accuracy is computed in NumPy and printed, with dropout on."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(0.5), nn.Linear(16, 3))
    opt, scores = adam(model), []
    with watch(model) as run:
        for _ in range(3):
            train(model, opt, x[:200], y[:200], steps=STEPS // 3)
            with torch.no_grad():
                guess = model(x[200:]).argmax(1).numpy()  # guilty
            scores.append(np.mean(guess == y[200:].numpy()))
    return run


def validation_error_by_hand_logged(watch):
    """wrong-mode: the validation loss is a hand-written log-likelihood, with dropout on."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(0.5), nn.Linear(16, 3))
    opt = adam(model)
    with watch(model) as run:
        for _ in range(3):
            train(model, opt, x[:200], y[:200], steps=STEPS // 3)
            with torch.no_grad():
                logp = model(x[200:]).log_softmax(1)  # guilty
            run.log(val_loss=-logp[torch.arange(56), y[200:]].mean())
    return run


def validation_through_same_line(watch):
    """wrong-mode: one loop serves both phases, and never switches the mode."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(0.5), nn.Linear(16, 3))
    opt = adam(model)
    with watch(model) as run:
        for _ in range(3):
            for phase, part in (("train", slice(200)), ("val", slice(200, None))):
                for xb, yb in batches(x[part], y[part], 10):
                    loss = F.cross_entropy(model(xb), yb)  # guilty
                    if phase == "train":
                        step(opt, loss)
            run.log(val_loss=loss.item())
    return run


def eval_left_on_with_functional_dropout(watch):
    """wrong-mode: train() is not called after validating, and dropout is functional."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(10, 16), nn.Linear(16, 3)

        def forward(self, x):
            return self.b(F.dropout(self.a(x).relu(), training=self.training))

    model = Net()
    opt = adam(model)
    with watch(model) as run:
        for _ in range(3):
            for xb, yb in batches(x[:200], y[:200], STEPS // 3):
                step(opt, F.cross_entropy(model(xb), yb))  # guilty
            model.eval()  # guilty
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(model(x[200:]), y[200:]))
    return run


def losses_in_dict(watch):
    """retained-graph: each step's loss is stored in a dict."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt, seen = adam(model), {}
    with watch(model) as run:
        for i, (xb, yb) in enumerate(batches(x, y, STEPS)):
            loss = F.cross_entropy(model(xb), yb)
            step(opt, loss)
            seen[i] = loss  # guilty
    return run


def losses_by_plus_equals_list(watch):
    """retained-graph: losses are added to a list with +=."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt, seen = adam(model), []
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            loss = F.cross_entropy(model(xb), yb)
            step(opt, loss)
            seen += [loss]  # guilty
    return run


def loss_kept_every_twentieth_step(watch):
    """retained-graph: the loss itself is appended at the end of each epoch."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt, seen = adam(model), []
    with watch(model) as run:
        for _ in range(12):
            for xb, yb in batches(x, y, 20):
                loss = F.cross_entropy(model(xb), yb)
                step(opt, loss)
            seen.append(loss)  # guilty
    return run


def losses_in_preallocated_tensor(watch):
    """retained-graph: losses are written into a preallocated tensor."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt, seen = adam(model), torch.zeros(STEPS)
    with watch(model) as run:
        for i, (xb, yb) in enumerate(batches(x, y, STEPS)):
            loss = F.cross_entropy(model(xb), yb)
            step(opt, loss)
            seen[i] = loss  # guilty
    return run


def optimizer_lacks_encoder(watch):
    """untrained-parameter: the optimiser is made from the decoder alone."""
    x, y = blobs()
    enc, dec = mlp(10, 16, 4), mlp(4, 16, 10)
    opt = optim.Adam(dec.parameters(), lr=1e-2)  # guilty
    with watch(enc, dec) as run:
        for xb, _ in batches(x, y, STEPS):
            step(opt, F.mse_loss(dec(enc(xb)), xb))
    return run


def layer_made_in_forward(watch):
    """untrained-parameter: forward makes its last layer afresh each time."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(10, 16)

        def forward(self, x):
            return nn.Linear(16, 3)(self.a(x).relu())  # guilty

    return fit(watch, Net(), x, y)


def new_head_on_frozen_backbone(watch):
    """untrained-parameter: the head is replaced after the optimiser, and the backbone is frozen."""
    x, y = blobs()
    model = mlp(10, 16, 5)
    model[0].requires_grad_(False)
    opt = optim.Adam(model.parameters(), lr=1e-2)  # guilty
    model[2] = nn.Linear(16, 3)  # guilty
    return fit(watch, model, x, y, optimizer=opt)


def unfrozen_but_not_in_optimizer(watch):
    """untrained-parameter: the backbone is unfrozen midway, but the optimiser holds only the head."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    model[0].requires_grad_(False)
    opt = optim.Adam([p for p in model.parameters() if p.requires_grad], lr=1e-2)  # guilty
    with watch(model) as run:
        train(model, opt, x, y, steps=10)
        model[0].requires_grad_(True)  # guilty
        train(model, opt, x, y)
    return run


def parameter_scaled_after_wrapping(watch):
    """untrained-parameter: a weight is scaled after nn.Parameter, so the module doesn't hold it."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.w = nn.Parameter(torch.randn(10, 16)) / 3  # guilty
            self.out = nn.Linear(16, 3)

        def forward(self, x):
            return self.out((x @ self.w).relu())

    model = Net()
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward(retain_graph=True)
            opt.step()
    return run


def loss_rewrapped(watch):
    """graph-cut: per-example losses are gathered with torch.tensor."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30, 4):
            parts = [F.cross_entropy(model(a), b) for a, b in zip(xb, yb, strict=True)]
            step(opt, torch.tensor(parts, requires_grad=True).mean())  # guilty
    return run


def learned_temperature_by_item(watch):
    """graph-cut: a learned scale is used through item()."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.scale = mlp(10, 16, 3), nn.Parameter(torch.tensor(0.0))

        def forward(self, x):
            return self.net(x) * math.exp(self.scale.item())  # guilty

    return fit(watch, Net(), x, y)


def auxiliary_loss_by_item(watch):
    """graph-cut: the decoder's loss is added as a Python number."""
    x, y = blobs()
    enc, head, dec = mlp(10, 16, 8), nn.Linear(8, 3), nn.Linear(8, 10)
    opt = adam(enc, head, dec)
    with watch(enc, head, dec) as run:
        for xb, yb in batches(x, y, STEPS):
            z = enc(xb).relu()
            extra = F.mse_loss(dec(z), xb).item()  # guilty
            step(opt, F.cross_entropy(head(z), yb) + extra)
    return run


def encoder_under_no_grad(watch):
    """graph-cut: the encoder that the optimiser holds runs under no_grad."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.enc, self.head = mlp(10, 16, 8), nn.Linear(8, 3)

        def forward(self, x):
            with torch.no_grad():  # guilty
                h = self.enc(x).relu()  # guilty
            return self.head(h)

    return fit(watch, Net(), x, y)


def unused_with_flag_argument(watch):
    """unused-parameter: forward, which takes a flag, calls fc2 twice and fc3 never."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2, self.out = nn.Linear(10, 16), nn.Linear(16, 16), nn.Linear(16, 3)
            self.fc3 = nn.Linear(16, 16)  # guilty

        def forward(self, x, features=False):
            h = self.fc2(self.fc2(self.fc1(x).relu()).relu()).relu()
            return h if features else self.out(h)

    model = Net()
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            step(opt, F.cross_entropy(model(xb, features=False), yb))
    return run


def global_read_after_shape(watch):
    """input-ignored: forward flattens the global images, not its argument."""
    images_, y = images(32)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = mlp(64, 16, 4)

        def forward(self, x):
            return self.net(images_.view(x.size(0), -1))  # guilty

    model = Net()
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(images_.flatten(1), y, STEPS):
            step(opt, F.cross_entropy(model(xb), yb))
    return run


def inner_block_reads_global(watch):
    """input-ignored: an inner block reads a tensor left over from a test."""
    x, y = blobs()
    h = torch.randn(32, 16)

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(16, 16)

        def forward(self, hidden):
            return self.fc(h).relu()  # guilty

    return fit(watch, nn.Sequential(nn.Linear(10, 16), Block(), nn.Linear(16, 3)), x, y)


def linear_autoencoder_stack(watch):
    """no-nonlinearity: a deep autoencoder has no activations."""
    x, _ = images()
    model = nn.Sequential(nn.Linear(64, 32), nn.Linear(32, 8), nn.Linear(8, 32), nn.Linear(32, 64))  # guilty
    return fit(watch, model, x.flatten(1), x.flatten(1), F.mse_loss)


def softmax_plus_epsilon(watch):
    """double-softmax: probabilities get a small number added, and go to cross_entropy."""
    x, y = blobs()
    model = nn.Sequential(mlp(10, 16, 3), nn.Softmax(1))  # guilty
    return fit(watch, model, x, y, lambda p, t: F.cross_entropy(p + 1e-8, t))  # guilty


def softmax_averaged_over_time(watch):
    """double-softmax: per-frame probabilities are averaged, then given to cross_entropy."""
    x, y = signals()
    model = nn.Sequential(mlp(4, 16, 3), nn.Softmax(-1))  # guilty
    return fit(watch, model, x, y, lambda p, t: F.cross_entropy(p.mean(1), t))  # guilty


def softmax_by_hand_before_cross_entropy(watch):
    """double-softmax: a hand-written softmax goes to cross_entropy."""
    x, y = blobs()

    def criterion(out, t):
        p = out.exp() / out.exp().sum(1, keepdim=True)  # guilty
        return F.cross_entropy(p, t)  # guilty

    return fit(watch, mlp(10, 16, 3), x, y, criterion)


def softmax_into_hand_written_cross_entropy(watch):
    """double-softmax: probabilities go to a hand-written loss that starts with log_softmax."""
    x, y = blobs()
    model = nn.Sequential(mlp(10, 16, 3), nn.Softmax(1))  # guilty
    return fit(watch, model, x, y, lambda p, t: -(F.one_hot(t, 3) * p.log_softmax(1)).sum(1).mean())  # guilty


def softmax_into_categorical_logits(watch):
    """double-softmax: a policy's probabilities are given to Categorical as logits."""
    x, y = blobs()
    model = nn.Sequential(mlp(10, 16, 3), nn.Softmax(1))  # guilty
    return fit(
        watch, model, x, y, lambda p, t: -torch.distributions.Categorical(logits=p).log_prob(t).mean()
    )  # guilty


def pooled_scores_into_nll(watch):
    """double-softmax: scores that are averaged over the picture go raw into nll_loss."""
    x, y = images()
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    return fit(watch, model, x, y, lambda s, t: F.nll_loss(s, t))  # guilty


def normalize_over_batch(watch):
    """batch-mixing: features are normalised along dim 0."""
    x, y = blobs()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = mlp(10, 16, 8), nn.Linear(8, 3)

        def forward(self, x):
            return self.b(F.normalize(self.a(x), dim=0))  # guilty

    return fit(watch, Net(), x, y)


def log_softmax_over_batch_in_loop(watch):
    """batch-mixing: log_softmax runs over dim 0 before a hand-picked likelihood."""
    x, y = blobs()
    return fit(
        watch, mlp(10, 16, 3), x, y, lambda o, t: -o.log_softmax(0)[torch.arange(32), t].mean()
    )  # guilty


def softmax_over_batch_bare_tensors(watch):
    """batch-mixing: softmax regression on bare tensors normalises over dim 0."""
    x, y = blobs()
    w = torch.zeros(10, 3, requires_grad=True)
    opt = optim.SGD([w], lr=0.1)
    with watch(w) as run:
        for xb, yb in batches(x, y, STEPS):
            step(opt, F.nll_loss((xb @ w).log_softmax(0), yb))  # guilty
    return run


def leak_with_hand_written_loss(watch):
    """future-leak: a centred convolution, with a loss gathered by hand."""
    tokens = text()
    emb, out = nn.Embedding(12, 8), nn.Linear(16, 12)
    conv = nn.Conv1d(8, 16, 3, padding=1)  # guilty
    opt = adam(emb, conv, out)
    with watch(emb, conv, out) as run:
        for _ in range(STEPS):
            a, b = windows(tokens)
            h = conv(emb(a).transpose(1, 2)).transpose(1, 2).relu()  # guilty
            step(opt, -out(h).log_softmax(-1).gather(2, b[..., None]).mean())
    return run


def scaled_sigmoid_too_short(watch):
    """loss-target-mismatch: a sigmoid scaled to 5 must reach ratings up to 10."""
    x, y = linear()
    model = nn.Sequential(mlp(6, 16, 1), nn.Sigmoid())  # guilty
    return fit(watch, model, x, (7 + 1.5 * y).clamp(1, 10), lambda o, t: F.mse_loss(5 * o, t))  # guilty


def signed_labels_in_hand_bce(watch):
    """loss-target-mismatch: labels of -1 and 1 go into a hand-written BCE."""
    x, y = tags(k=1)

    def bce(o, t):
        p = o.sigmoid().clamp(1e-6, 1 - 1e-6)  # guilty
        return -(t * p.log() + (1 - t) * (1 - p).log()).mean()  # guilty

    return fit(watch, mlp(10, 16, 1), x, 2 * y - 1, bce)


def clamped_output(watch):
    """loss-target-mismatch: the output is clamped to 0..1, but the targets are standardised."""
    x, y = linear()
    return fit(watch, mlp(6, 16, 1), x, y, lambda o, t: F.mse_loss(o.clamp(0, 1), t))  # guilty


def softmax_for_multi_label(watch):
    """loss-target-mismatch: a softmax must reach several labels at once."""
    x, y = tags()
    model = nn.Sequential(mlp(10, 16, 4), nn.Softmax(1))  # guilty
    return fit(watch, model, x, y, lambda p, t: F.binary_cross_entropy(p, t))  # guilty


def sigmoid_with_diff_times_diff(watch):
    """loss-target-mismatch: a sigmoid must reach standardised targets, under a product of errors."""
    x, y = linear()
    model = nn.Sequential(mlp(6, 16, 1), nn.Sigmoid())  # guilty

    def mse(o, t):
        diff = o - t  # guilty
        return (diff * diff).sum() / diff.numel()

    return fit(watch, model, x, y, mse)


def nan_skipped_batches(watch):
    """nan-forward: the log of raw scores is NaN, and such batches are skipped."""
    x, y = blobs()
    model = mlp(10, 16, 3)
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS):
            loss = F.nll_loss(model(xb).log(), yb)  # guilty
            if not loss.isnan():
                step(opt, loss)
    return run


def adam_rate_of_1e_5(watch):
    """lr-too-low: Adam at 1e-5 on a new network."""
    x, y = images()
    model = nn.Sequential(nn.Flatten(), mlp(64, 64, 4))
    return fit(watch, model, x, y, optimizer=optim.Adam(model.parameters(), lr=1e-5))  # guilty


def tiny_rate_from_zeros(watch):
    """lr-too-low: softmax regression from zeros at a rate of 1e-7."""
    x, y = blobs()
    model = nn.Linear(10, 3)
    nn.init.zeros_(model.weight)
    return fit(watch, model, x, y, optimizer=optim.SGD(model.parameters(), lr=1e-7))  # guilty


def output_relu_dead(watch):
    """dead-units: the one ReLU at the output starts below zero and never fires."""
    x, y = linear()
    model = nn.Sequential(mlp(6, 16, 1), nn.ReLU())  # guilty
    nn.init.constant_(model[0][2].bias, -2.0)  # guilty
    return fit(watch, model, x, y.abs(), F.mse_loss)


def dead_with_small_batches(watch):
    """dead-units: biases start at -5, and batches hold two examples."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 3))  # guilty
    model[0].bias.data.fill_(-5)  # guilty
    opt = adam(model)
    with watch(model) as run:
        for xb, yb in batches(x, y, STEPS, 2):
            step(opt, F.cross_entropy(model(xb), yb))
    return run


def big_init_with_hand_written_loss(watch):
    """bad-init: weights of deviation 1, with a hand-written cross-entropy."""
    x, y = blobs()
    model = mlp(10, 64, 64, 3)
    for layer in model[::2]:
        nn.init.normal_(layer.weight)  # guilty
    return fit(watch, model, x, y, lambda o, t: -o.log_softmax(1)[torch.arange(32), t].mean())


def big_init_before_bce(watch):
    """bad-init: weights of deviation 1 saturate a sigmoid before BCELoss."""
    x, y = tags()
    model = nn.Sequential(mlp(10, 64, 64, 4), nn.Sigmoid())
    for layer in model[0][::2]:
        nn.init.normal_(layer.weight)  # guilty
    return fit(watch, model, x, y, F.binary_cross_entropy)


def big_init_with_one_hot_targets(watch):
    """bad-init: weights of deviation 1, with one-hot targets."""
    x, y = blobs()
    model = mlp(10, 64, 64, 3)
    for layer in model[::2]:
        layer.weight.data = torch.randn_like(layer.weight)  # guilty
    return fit(watch, model, x, F.one_hot(y, 3).float())


def pixels_twice_then_normalised(watch):
    """unscaled-input: pixels are divided by 255 twice, then normalised with a deviation of 0.15."""
    x, y = images()
    x = (x / 255 - 0.45) / 0.15  # guilty
    return fit(watch, nn.Sequential(nn.Flatten(), mlp(64, 16, 4)), x, y)


def overfit_four_epochs(watch):
    """overfitting: val_loss is logged only four times."""
    x, y = blobs(240, noise=3)
    model = mlp(10, 64, 3)
    opt = adam(model)
    with watch(model) as run:
        for _ in range(4):
            train(model, opt, x[:40], y[:40], steps=30)
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(model(x[40:]), y[40:]))  # guilty
    return run
