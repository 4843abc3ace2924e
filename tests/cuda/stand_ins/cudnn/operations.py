"""What each of cuDNN's operations demands, and what it computes. Each is given its first result's shape."""

import numpy as np


class NotSupportedError(Exception):
    pass


def _require(holds, what):
    if not holds:
        raise NotSupportedError(what)


def _check_convolution(x, w, y, pre_padding, post_padding, stride, dilation):
    assert x.data_type is w.data_type is y.data_type and min(*pre_padding, *post_padding) >= 0
    assert x.dim[1] % w.dim[1] == 0 and y.dim[:2] == [x.dim[0], w.dim[0]]
    for d in (0, 1):
        room = x.dim[2 + d] + pre_padding[d] + post_padding[d] - (w.dim[2 + d] - 1) * dilation[d] - 1
        assert y.dim[2 + d] == room // stride[d] + 1
    for each in (x, w, y):
        _, channels, height, width = each.dim
        assert each.stride == [height * width * channels, 1, width * channels, channels], "one format for all"
    _require(pre_padding == post_padding or x.dim[1] == w.dim[1], "few engines take uneven padding")


def _check_attention(tensors, attn_scale, use_causal_mask):
    q, k, v, o, *others = tensors
    assert type(attn_scale) is float and type(use_causal_mask) is bool
    assert k.dim == [*q.dim[:2], v.dim[2], q.dim[3]] and o.dim == [*q.dim[:3], v.dim[3]]
    if others:
        statistics = others.pop(len(others) > 1)
        assert statistics.data_type.name == "FLOAT" and statistics.dim == [*q.dim[:3], 1]
    for each in (q, k, v, o, *others):
        assert len(each.dim) == 4 and each.data_type is q.data_type and q.data_type.name != "FLOAT"
        _require(each.stride[3] == 1, "the stride for the last dimension should be 1")
        _require(all(step % 8 == 0 for step in each.stride[:3]), "a stride is not a multiple of 16 bytes")
        _require(each.dim[3] % 8 == 0 and each.dim[3] <= 256, "hidden_dim should be a multiple of 8")
    if others:
        assert [each.dim for each in others] == [each.dim for each in (o, q, k, v)]
        _require(q.dim[2] > 1 or k.dim[2] > 1, "s_q = s_kv = 1 is not supported")


def check(name, tensors, **options):
    if name.startswith("sdpa"):
        return _check_attention(tensors, **options)
    order = {"conv_fprop": (0, 1, 2), "conv_dgrad": (2, 1, 0), "conv_wgrad": (0, 2, 1)}[name]
    return _check_convolution(*(tensors[at] for at in order), **options)


def _grouped(images, groups):
    return images.reshape(len(images), groups, -1, *images.shape[2:])


def _taps(x, w_shape, y_shape, pre_padding, post_padding, stride, dilation):
    """The images without their padding, and the part of the padded ones that each tap sees: all views."""
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pre_padding, post_padding, strict=True)])
    padded = _grouped(np.ascontiguousarray(padded), x.shape[1] // w_shape[1])
    seen = {
        (i, j): padded[..., i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]][
            ..., : y_shape[2], : y_shape[3]
        ]
        for i, j in np.ndindex(*w_shape[2:])
    }
    return padded[..., pre_padding[0] :, pre_padding[1] :][..., : x.shape[2], : x.shape[3]], seen


def conv_fprop(x, w, shape, **geometry):
    filters = w.reshape(x.shape[1] // w.shape[1], -1, *w.shape[1:])
    _, seen = _taps(x, w.shape, shape, **geometry)
    y = sum(np.einsum("ngcyx,goc->ngoyx", part, filters[..., i, j]) for (i, j), part in seen.items())
    return [y.reshape(shape)]


def conv_dgrad(dy, w, shape, **geometry):
    filters = w.reshape(shape[1] // w.shape[1], -1, *w.shape[1:])
    dx, seen = _taps(np.zeros(shape), w.shape, dy.shape, **geometry)
    for (i, j), part in seen.items():
        part += np.einsum("ngoyx,goc->ngcyx", _grouped(dy, len(filters)), filters[..., i, j])
    return [dx.reshape(shape)]


def conv_wgrad(x, dy, shape, **geometry):
    _, seen = _taps(x, shape, dy.shape, **geometry)
    taps = [np.einsum("ngcyx,ngoyx->goc", part, _grouped(dy, part.shape[1])) for part in seen.values()]
    return [np.stack(taps, -1).reshape(shape)]


def _scores(q, k, attn_scale, use_causal_mask):
    scores = q @ k.swapaxes(2, 3) * attn_scale
    return np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf) if use_causal_mask else scores


def sdpa(q, k, v, shape, **options):
    scores = _scores(q, k, **options)
    statistics = np.logaddexp.reduce(scores, 3, keepdims=True)
    return np.exp(scores - statistics) @ v, statistics


def sdpa_backward(q, k, v, o, do, statistics, shape, **options):
    weights = np.exp(_scores(q, k, **options) - statistics)
    ds = weights * (do @ v.swapaxes(2, 3) - (o * do).sum(3, keepdims=True)) * options["attn_scale"]
    return ds @ k, ds.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ do
