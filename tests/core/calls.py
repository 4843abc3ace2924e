"""Calls that don't suit the table of ops, each of which must give the same in PyTorch and in inbook.

The framework is `t`, just seeded, and `operands` gives the other names.
"""

from collections import deque

import numpy as np
import pandas as pd

from tests.core.twins import eighths


def operands(t):
    x = eighths(t, 0, 3, 3).float()
    tracked = {"x": x, "y": x.flip(0).exp(), "u": x.sigmoid(), "v": x[0].cos()}  # y > 0, and 0 < u < 1
    leaves = {name: values.clone().requires_grad_() for name, values in tracked.items()}
    n = t.tensor([[3, 1, 2], [0, 5, 1], [2, 2, 7]])
    plain = {"c": x.clone(), "n": n, "i": t.tensor([2, 0]), "m": n > 1, "j": n % 3}
    plain |= {"t": t, "np": np, "pd": pd, "deque": deque}
    return leaves, {**plain, **{name: leaf * 1 for name, leaf in leaves.items()}, "w": leaves["x"]}


# For each method `f_`: the operand that it is called on, and its arguments.
IN_PLACE = {
    ("x", ""): "abs_ neg_ sign_ floor_ ceil_ trunc_ round_ frac_ square_ exp_ exp2_ expm1_ sin_ cos_ atan_ "
    "sinh_ cosh_ erf_ erfc_ relu_ sigmoid_ tanh_ deg2rad_ rad2deg_ nan_to_num_ tril_ triu_ zero_ t_",
    ("u", ""): "sqrt_ rsqrt_ reciprocal_ log_ log2_ log10_ log1p_ tan_ asin_ acos_ erfinv_ logit_",
    ("(y + 9)", ""): "lgamma_ digamma_",
    ("u.detach()", ""): "asinh_ atanh_",  # PyTorch has no derivatives for these, nor for acosh_
    ("(y.detach() + 1)", ""): "acosh_",
    ("x", "y"): "add_ sub_ subtract_ mul_ multiply_ div_ divide_ true_divide_ remainder_ fmod_ atan2_ hypot_ "
    "xlogy_ copy_",
    ("x", "other=2"): "add_ sub_ mul_ div_",
    ("x", "0.5, y"): "add_",
    ("y", "x"): "pow_",
    ("x", "1"): "fill_ clamp_min_ clamp_max_ cumsum_ cumprod_ unsqueeze_ tril_ triu_",
    ("x", "-1, 0"): "clamp_ clip_ transpose_",
    ("x[None].clone()", "0"): "squeeze_",
    ("x", "y, u"): "lerp_ addcmul_ addcdiv_ addmm_",
    ("v", "y, u[0]"): "addmv_",
    ("x[None]", "y[None], u[None]"): "baddbmm_",
    ("x", "2, 0, 1.5"): "renorm_",
    ("x", "m, 2"): "masked_fill_",
    ("x", "m, y"): "masked_scatter_",
    ("x", "1, j[:1], y[:1]"): "scatter_ scatter_add_",
    ("x", "1, j, y, 'amax'"): "scatter_reduce_",
    ("x", "0, i, y[:2]"): "index_add_ index_copy_",
    ("x", "0, i, 4"): "index_fill_",
    ("x", "(i,), v"): "index_put_",
    ("c", "c.T.clone()"): "eq_ ne_ lt_ le_ gt_ ge_ logical_and_ logical_or_ logical_xor_ heaviside_",
    ("n", "j + 1"): "bitwise_and_ bitwise_or_ bitwise_xor_ bitwise_left_shift_ bitwise_right_shift_ "
    "floor_divide_",
    ("n", ""): "logical_not_ bitwise_not_",
    ("c", ""): "uniform_ normal_ bernoulli_ exponential_ random_",
    ("c", "2, 4"): "uniform_ normal_ random_ resize_",
    ("c", "i"): "resize_as_",
    ("c", "lambda value: value + 1"): "apply_",
    ("x", "7"): "fill_diagonal_",
    ("c.repeat(3, 1)", "7, wrap=True"): "fill_diagonal_",
    ("c.repeat(3, 1, 1)", "7"): "fill_diagonal_",
}

# For the operands and arguments of each: functions that are also methods, and have no row in the table.
FUNCTIONS_AND_METHODS = {
    ("x", ""): "absolute negative fix arctan arcsinh det inverse pinverse is_complex numel is_floating_point",
    ("u", ""): "arccos arcsin arctanh",
    ("u.detach()", ""): "bernoulli",
    ("c", ""): "sgn slogdet",
    ("(y + 1)", ""): "arccosh",
    ("(x @ x.T + t.eye(3))", ""): "logdet",
    (
        "x",
        "y",
    ): "subtract multiply divide true_divide arctan2 greater greater_equal less less_equal "
    "not_equal remainder matmul allclose equal",
    ("x", "x"): "allclose equal",
    ("y", "x"): "pow",
    ("n", "-2"): "floor_divide",
    ("x", "1"): "log_softmax split",
    ("y", "2"): "matrix_power multinomial",
    ("u", "20, replacement=True"): "multinomial",
    ("x", "0, 1"): "moveaxis swapdims",
    ("v", "v"): "ger",
}

OTHERS = """
t.slogdet(x).logabsdet, t.svd(x).S, x.svd().V.abs(), t.svd(x[:2], some=False).U.abs(), x.where(m, y)
t.concat([x, y], 1), t.concatenate([x, y], axis=1), t.row_stack([x, v]), t.trapz(x, y)
t.cosine_similarity(x, y), t.pairwise_distance(x, y)
t.zeros(2, 3), t.ones(size=(2,)), t.full((2,), 7), t.eye(2, 3), t.empty(2, 0), t.empty_like(n).shape
t.zeros_like(n), t.ones_like(c), t.full_like(c, 2), t.tril_indices(3, 4, 1), t.triu_indices(4, 3, -1)
t.arange(1, 2, 0.25), t.range(1, 3), t.linspace(0, 1, 5), t.logspace(-1, 1, 3)
t.rand(3), t.randn(20), t.randint(9, (4,)), t.randperm(6), t.normal(2, 3, (4,)), t.normal(c, 2)
t.rand_like(c), t.randn_like(c), t.randint_like(n, 5), t.rand(2, generator=t.Generator().manual_seed(3))
t.manual_seed(4) is t.default_generator, t.initial_seed(), t.seed() == t.initial_seed()
(state := t.get_rng_state()).dtype, t.rand(2), t.set_rng_state(state), t.rand(2)
t.as_tensor([1, 2]), t.as_tensor(c) is c, t.from_numpy(np.eye(2)), t.from_dlpack(np.eye(2))
t.asarray([1.5]), t.asarray(np.eye(2), dtype=t.int8)
t.asarray(c, copy=True).zero_(), t.asarray(n, copy=False), c
t.tensor([v[:1], v[1:2]]), t.tensor([[c[:1, :1], 2]]), t.Tensor([n[0, :1]]), t.LongTensor([i[:1], i[1]])
t.BoolTensor([1]), t.ByteTensor([1]), t.CharTensor([1])
t.ShortTensor([1]), t.IntTensor([1]), t.LongTensor([1])
t.HalfTensor([1]), t.BFloat16Tensor([1]), t.FloatTensor([1]), t.DoubleTensor([1]), t.Tensor(2, 3).shape
t.bool, t.uint8, t.int8, t.int16, t.int32, t.int64, t.float16, t.bfloat16, t.float32, t.float64
t.short, t.int, t.long, t.half, t.float, t.double, t.e, t.pi, t.inf, str(t.nan), t.newaxis
t.finfo(t.half).eps, t.finfo(c.dtype).min, t.iinfo(t.int8).max, t.promote_types(t.int8, t.uint8)
t.result_type(n, 0.5), t.broadcast_shapes((2, 1), (3,))
t.Size([2, 3]).numel(), t.is_tensor(c), t.is_tensor([])
t.strided, t.contiguous_format, t.preserve_format, t.channels_last, t.device('cuda:1'), t.get_default_device()
isinstance(c.dtype, t.dtype), isinstance(c.layout, t.layout), isinstance(t.channels_last, t.memory_format)
isinstance(c, t.FloatTensor), isinstance(n, t.FloatTensor), isinstance(n, t.autograd.Variable)
t.set_default_dtype(t.double), t.ones(1), t.set_default_tensor_type(t.FloatTensor), t.get_default_dtype()
t.is_grad_enabled(), t.no_grad()(t.is_grad_enabled)(), t.inference_mode()(t.is_grad_enabled)()
t.set_grad_enabled(False)(t.is_grad_enabled)(), t.no_grad()(t.enable_grad()(t.is_grad_enabled))()
t.get_float32_matmul_precision(), t.are_deterministic_algorithms_enabled()
t.random.fork_rng()(t.rand)(2), t.rand(2), t.random.fork_rng(enabled=False)(t.rand)(2), t.rand(2)
x.bool(), c.byte().dtype, x.char(), x.short(), x.int()
x.long(), x.half(), x.bfloat16(), n.float(), x.double()
x.to(t.double), n.to('cpu', t.half), x.type(t.DoubleTensor), x.type(), n.type_as(x), x.cpu() is x
c[None, None].expand(1, 2, 3, 3).double(memory_format=t.channels_last).stride()
x.size(), x.size(-1), x.T.stride(), x.dim(), x.ndim, x.ndimension(), x.nelement(), x.T.is_contiguous()
x.nbytes, x.itemsize, n.element_size(), x[1].data_ptr() - x.data_ptr(), x.device
x.get_device(), x.layout
x.is_cpu, x.is_cuda, x.is_mps, x.is_sparse, x.is_leaf, w.is_leaf, x.requires_grad, x.data, x.retains_grad
n[0, 0].item(), c.tolist(), c.numpy().tolist(), n.as_subclass(t.Tensor), c.requires_grad_(), x.detach_()
n.new([1.5]), n.new(2, 3).shape, n.new_empty(0), n.new_zeros(2)
c.new_ones(2), c.new_full((2,), 3), c.new_tensor(i)
v.expand_as(x), x.view_as(y), x.T.reshape_as(n.flatten())
x.retain_grad(), x.register_hook(lambda g: g * 2).remove(), x.retains_grad, (x * x).sum().backward(), x.grad
[type(each[0]).__name__ for each in (w * 2 + x).grad_fn.next_functions]
type(x.grad_fn.next_functions[0][0]).__name__
[each.grad_fn.name() for each in (1 - x, 2 / y, 2**x, x - 1, x / 2, x**2, y**x, x.square())]
x.grad_fn.next_functions[1], t.Tensor(x), t.FloatTensor(x), x.new(y), t.Tensor(c).zero_(), c
v[pd.Series([2, 0])], v[pd.Series([True, False, True])], t.tensor(pd.Series([1.5])), t.tensor(deque([1, 2]))
c[1:].T.storage().tolist(), len(n[0].storage())
n[1, 1:].storage_offset(), repr(n[0].storage()), c.storage()[4]
n[1].storage().__setitem__(0, 9), n, n.untyped_storage().nbytes(), repr(i.short().untyped_storage())
n[2].storage().data_ptr() == n.data_ptr(), t.from_numpy(np.eye(3)[1:])[1].storage_offset(), n.storage().size()
n[2].as_strided((2, 2), (3, 1), 1), n[:1].as_strided((4,), (2,)), n.as_strided((2,), (4,)).zero_(), n
c.view(t.int32), c[1:].view(dtype=t.uint8)
n.view(t.int32).view(t.int64).zero_(), n, c.T.view(t.int32).stride()
[0] * i[0], i[:1] * 'ab', n.__ilshift__(2), j.__irshift__(1), n, j, x.add(2, y)
x.sum(axis=0, keepdims=True), t.mean(x, axis=(0, 1)), x.chunk(2, axis=1), t.argmax(x, axis=1), x.size(axis=0)
t.add(c, 1, out=(out := t.empty(3, 3))) is out, out
t.mm(c, c[:, :2], out=(out := t.empty(3, 3))), out, t.rand(2, out=t.empty(0))
t.sort(c, out=(t.empty(0), n)).indices is n, n, t.linalg.matrix_power(c, 2, out=t.empty(0))
repr(n.max(1)), repr(n.sort()), repr(t.linalg.slogdet(t.eye(2))), t.linalg.qr(c).R, t.linalg.svd(x, False).S
"""


def _spread(table, *forms):
    return [
        form.format(name=name, first=first, rest=rest)
        for (first, rest), names in table.items()
        for name in names.split()
        for form in forms
    ]


FUNCTIONS_TOO = "abs_ ceil_ cos_ exp_ floor_ log_ neg_ relu_ round_ sigmoid_ sin_ sqrt_ tanh_ zero_"
CALLS = [
    *_spread(IN_PLACE, "(target := {first}).{name}({rest}) is target, target"),
    *_spread({("u", ""): FUNCTIONS_TOO, ("u", "0.5"): "clamp_"}, "t.{name}({first}, {rest}) is u, u"),
    *_spread(FUNCTIONS_AND_METHODS, "t.{name}({first}, {rest}), {first}.{name}({rest})"),
    *OTHERS.strip().splitlines(),
]
