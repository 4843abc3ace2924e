"""The functions of inbook.ops that are also methods of `Tensor`, family by family."""

from inbook.core.tensor_base import TensorBase
from inbook.ops import (
    activations,
    arithmetic,
    choosing,
    comparison,
    contractions,
    counting,
    diagonals,
    in_place,
    indexing,
    limits,
    norms,
    rearranging,
    reductions,
    sampling,
    scans,
    sorting,
    subscripts,
    trigonometry,
    views,
)
from inbook.ops import matmul as products
from inbook.ops.aliases import numpy_keywords
from inbook.ops.elementwise import in_place as in_place_form


class TensorMethods(TensorBase):
    __slots__ = ()

    broadcast_to = views.broadcast_to
    chunk = numpy_keywords(views.chunk)
    expand = views.expand
    flatten = views.flatten
    movedim = views.movedim
    narrow = numpy_keywords(views.narrow)
    permute = views.permute
    repeat = views.repeat
    reshape = views.reshape
    split = numpy_keywords(views.split)
    squeeze = numpy_keywords(views.squeeze)
    t = views.t
    transpose = views.transpose
    unbind = numpy_keywords(views.unbind)
    unflatten = numpy_keywords(views.unflatten)
    unsqueeze = numpy_keywords(views.unsqueeze)
    view = views.view
    swapaxes = views.swapaxes

    gather = numpy_keywords(indexing.gather)
    index_add = numpy_keywords(indexing.index_add)
    index_add_ = numpy_keywords(indexing.index_add_)
    index_select = numpy_keywords(indexing.index_select)
    nonzero = indexing.nonzero
    scatter = numpy_keywords(indexing.scatter)
    scatter_ = numpy_keywords(indexing.scatter_)
    scatter_add = numpy_keywords(indexing.scatter_add)
    scatter_add_ = numpy_keywords(indexing.scatter_add_)

    index_put_ = subscripts.index_put_

    abs = arithmetic.abs
    add = arithmetic.add
    ceil = arithmetic.ceil
    cos = arithmetic.cos
    div = arithmetic.div
    erf = arithmetic.erf
    exp = arithmetic.exp
    expm1 = arithmetic.expm1
    floor = arithmetic.floor
    floor_divide = arithmetic.floor_divide
    fmod = arithmetic.fmod
    lerp = arithmetic.lerp
    log = arithmetic.log
    log1p = arithmetic.log1p
    mul = arithmetic.mul
    neg = arithmetic.neg
    pow = arithmetic.pow
    reciprocal = arithmetic.reciprocal
    remainder = arithmetic.remainder
    round = arithmetic.round
    rsqrt = arithmetic.rsqrt
    sign = arithmetic.sign
    sin = arithmetic.sin
    sqrt = arithmetic.sqrt
    square = arithmetic.square
    sub = arithmetic.sub
    trunc = arithmetic.trunc
    add_ = arithmetic.add_
    addcdiv_ = arithmetic.addcdiv_
    addcmul_ = arithmetic.addcmul_
    div_ = arithmetic.div_
    lerp_ = arithmetic.lerp_
    sub_ = arithmetic.sub_
    mul_ = in_place_form(arithmetic.mul)
    log2 = arithmetic.log2
    log10 = arithmetic.log10

    log_softmax = numpy_keywords(activations.log_softmax)
    relu = activations.relu
    sigmoid = activations.sigmoid
    softmax = numpy_keywords(activations.softmax)
    tanh = activations.tanh
    relu_ = in_place_form(activations.relu)

    allclose = comparison.allclose
    bitwise_and = comparison.bitwise_and
    bitwise_not = comparison.bitwise_not
    bitwise_or = comparison.bitwise_or
    bitwise_xor = comparison.bitwise_xor
    clamp = clip = comparison.clamp
    eq = comparison.eq
    equal = comparison.equal
    ge = comparison.ge
    gt = comparison.gt
    isclose = comparison.isclose
    isfinite = comparison.isfinite
    isinf = comparison.isinf
    isnan = comparison.isnan
    le = comparison.le
    logical_and = comparison.logical_and
    logical_not = comparison.logical_not
    logical_or = comparison.logical_or
    logical_xor = comparison.logical_xor
    lt = comparison.lt
    masked_fill = comparison.masked_fill
    maximum = comparison.maximum
    minimum = comparison.minimum
    ne = comparison.ne
    clamp_ = comparison.clamp_
    masked_fill_ = comparison.masked_fill_

    bmm = products.bmm
    dot = products.dot
    matmul = products.matmul
    mm = products.mm
    mv = products.mv

    all = numpy_keywords(reductions.all)
    amax = numpy_keywords(reductions.amax)
    amin = numpy_keywords(reductions.amin)
    any = numpy_keywords(reductions.any)
    argmax = numpy_keywords(reductions.argmax)
    argmin = numpy_keywords(reductions.argmin)
    max = numpy_keywords(reductions.max)
    mean = numpy_keywords(reductions.mean)
    min = numpy_keywords(reductions.min)
    prod = numpy_keywords(reductions.prod)
    std = numpy_keywords(reductions.std)
    sum = numpy_keywords(reductions.sum)
    var = numpy_keywords(reductions.var)

    bernoulli = sampling.bernoulli
    bernoulli_ = sampling.bernoulli_
    normal_ = sampling.normal_
    random_ = sampling.random_
    uniform_ = sampling.uniform_
    exponential_ = sampling.exponential_

    copy_ = in_place.copy_
    fill_ = in_place.fill_
    zero_ = in_place.zero_

    acos = trigonometry.acos
    acosh = trigonometry.acosh
    asin = trigonometry.asin
    asinh = trigonometry.asinh
    atan = trigonometry.atan
    atan2 = trigonometry.atan2
    atanh = trigonometry.atanh
    cosh = trigonometry.cosh
    sinh = trigonometry.sinh
    tan = trigonometry.tan

    argsort = numpy_keywords(sorting.argsort)
    sort = numpy_keywords(sorting.sort)
    topk = numpy_keywords(sorting.topk)
    median = numpy_keywords(sorting.median)
    unique = numpy_keywords(sorting.unique)

    cumsum = numpy_keywords(scans.cumsum)
    cumprod = numpy_keywords(scans.cumprod)

    bincount = counting.bincount
    count_nonzero = numpy_keywords(counting.count_nonzero)
    histc = counting.histc
    histogram = counting.histogram

    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    diagonal = diagonals.diagonal
    trace = diagonals.trace
    tril = diagonals.tril
    triu = diagonals.triu

    flip = rearranging.flip
    masked_select = rearranging.masked_select
    repeat_interleave = numpy_keywords(rearranging.repeat_interleave)
    roll = rearranging.roll
    tile = rearranging.tile
    unfold = rearranging.unfold

    logsumexp = numpy_keywords(norms.logsumexp)
    norm = numpy_keywords(norms.norm)

    multinomial = choosing.multinomial

    nan_to_num = limits.nan_to_num

    outer = contractions.outer
    addmm = contractions.addmm
