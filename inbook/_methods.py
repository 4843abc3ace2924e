"""The functions of inbook.ops that are also methods of `Tensor`, family by family."""

from inbook import _matrices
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
    placing,
    rearranging,
    reductions,
    sampling,
    scans,
    sorting,
    special_functions,
    statistics,
    storages,
    subscripts,
    tensor_types,
    trigonometry,
    views,
)
from inbook.ops import matmul as products
from inbook.ops.aliases import numpy_keywords
from inbook.ops.elementwise import in_place as in_place_form
from inbook.ops.overwriting import apply_, fill_diagonal_, overwriting, resize_, resize_as_, viewing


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
    squeeze = numpy_keywords(views.squeeze)
    t = views.t
    transpose = views.transpose
    unbind = numpy_keywords(views.unbind)
    unflatten = numpy_keywords(views.unflatten)
    unsqueeze = numpy_keywords(views.unsqueeze)
    view = storages.view
    swapaxes = views.swapaxes
    ravel = views.ravel
    select = numpy_keywords(views.select)

    as_strided = storages.as_strided
    storage = storages.storage
    storage_offset = storages.storage_offset
    untyped_storage = storages.untyped_storage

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
    addcmul = arithmetic.addcmul
    addcdiv = arithmetic.addcdiv
    frac = arithmetic.frac
    abs_ = in_place_form(arithmetic.abs)
    neg_ = in_place_form(arithmetic.neg)
    sign_ = in_place_form(arithmetic.sign)
    floor_ = in_place_form(arithmetic.floor)
    ceil_ = in_place_form(arithmetic.ceil)
    trunc_ = in_place_form(arithmetic.trunc)
    square_ = in_place_form(arithmetic.square)
    sqrt_ = in_place_form(arithmetic.sqrt)
    rsqrt_ = in_place_form(arithmetic.rsqrt)
    reciprocal_ = in_place_form(arithmetic.reciprocal)
    exp_ = in_place_form(arithmetic.exp)
    expm1_ = in_place_form(arithmetic.expm1)
    log_ = in_place_form(arithmetic.log)
    log2_ = in_place_form(arithmetic.log2)
    log10_ = in_place_form(arithmetic.log10)
    log1p_ = in_place_form(arithmetic.log1p)
    sin_ = in_place_form(arithmetic.sin)
    cos_ = in_place_form(arithmetic.cos)
    erf_ = in_place_form(arithmetic.erf)
    remainder_ = in_place_form(arithmetic.remainder)
    fmod_ = in_place_form(arithmetic.fmod)
    floor_divide_ = in_place_form(arithmetic.floor_divide)
    pow_ = arithmetic.pow_

    log_softmax = numpy_keywords(activations.log_softmax)
    relu = activations.relu
    sigmoid = activations.sigmoid
    softmax = numpy_keywords(activations.softmax)
    tanh = activations.tanh
    relu_ = in_place_form(activations.relu)
    sigmoid_ = in_place_form(activations.sigmoid)
    tanh_ = in_place_form(activations.tanh)

    allclose = comparison.allclose
    bitwise_and = comparison.bitwise_and
    bitwise_not = comparison.bitwise_not
    bitwise_or = comparison.bitwise_or
    bitwise_xor = comparison.bitwise_xor
    clamp = comparison.clamp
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
    clamp_min = comparison.clamp_min
    clamp_max = comparison.clamp_max
    heaviside = comparison.heaviside
    isposinf = comparison.isposinf
    isneginf = comparison.isneginf
    bitwise_left_shift = comparison.bitwise_left_shift
    bitwise_right_shift = comparison.bitwise_right_shift
    eq_ = in_place_form(comparison.eq)
    ne_ = in_place_form(comparison.ne)
    lt_ = in_place_form(comparison.lt)
    le_ = in_place_form(comparison.le)
    gt_ = in_place_form(comparison.gt)
    ge_ = in_place_form(comparison.ge)
    logical_and_ = in_place_form(comparison.logical_and)
    logical_or_ = in_place_form(comparison.logical_or)
    logical_xor_ = in_place_form(comparison.logical_xor)
    bitwise_and_ = in_place_form(comparison.bitwise_and)
    bitwise_or_ = in_place_form(comparison.bitwise_or)
    bitwise_xor_ = in_place_form(comparison.bitwise_xor)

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
    hypot = trigonometry.hypot
    deg2rad = trigonometry.deg2rad
    rad2deg = trigonometry.rad2deg
    tan_ = in_place_form(trigonometry.tan)
    asin_ = in_place_form(trigonometry.asin)
    acos_ = in_place_form(trigonometry.acos)
    atan_ = in_place_form(trigonometry.atan)
    sinh_ = in_place_form(trigonometry.sinh)
    cosh_ = in_place_form(trigonometry.cosh)

    argsort = numpy_keywords(sorting.argsort)
    sort = numpy_keywords(sorting.sort)
    topk = numpy_keywords(sorting.topk)
    median = numpy_keywords(sorting.median)
    unique = numpy_keywords(sorting.unique)
    kthvalue = numpy_keywords(sorting.kthvalue)
    mode = numpy_keywords(sorting.mode)
    unique_consecutive = numpy_keywords(sorting.unique_consecutive)

    cumsum = numpy_keywords(scans.cumsum)
    cumprod = numpy_keywords(scans.cumprod)
    cummax = numpy_keywords(scans.cummax)
    cummin = numpy_keywords(scans.cummin)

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
    fliplr = rearranging.fliplr
    flipud = rearranging.flipud
    rot90 = rearranging.rot90
    hsplit = rearranging.hsplit
    vsplit = rearranging.vsplit
    tensor_split = numpy_keywords(rearranging.tensor_split)

    logsumexp = numpy_keywords(norms.logsumexp)
    norm = numpy_keywords(norms.norm)
    dist = norms.dist
    renorm = numpy_keywords(norms.renorm)

    multinomial = choosing.multinomial

    nan_to_num = limits.nan_to_num

    outer = contractions.outer
    addmm = contractions.addmm
    addmv = contractions.addmv
    baddbmm = contractions.baddbmm
    inner = contractions.inner
    kron = contractions.kron
    cross = numpy_keywords(contractions.cross)

    exp2 = special_functions.exp2
    erfc = special_functions.erfc
    erfinv = special_functions.erfinv
    lgamma = special_functions.lgamma
    digamma = special_functions.digamma
    logaddexp = special_functions.logaddexp
    xlogy = special_functions.xlogy
    logit = special_functions.logit
    erfinv_ = in_place_form(special_functions.erfinv)

    nansum = numpy_keywords(statistics.nansum)
    nanmean = numpy_keywords(statistics.nanmean)
    aminmax = numpy_keywords(statistics.aminmax)
    cov = statistics.cov
    corrcoef = statistics.corrcoef
    quantile = numpy_keywords(statistics.quantile)
    diff = numpy_keywords(statistics.diff)

    argwhere = placing.argwhere
    take = placing.take
    take_along_dim = numpy_keywords(placing.take_along_dim)
    index_fill = numpy_keywords(placing.index_fill)
    index_copy = numpy_keywords(placing.index_copy)
    index_put = placing.index_put
    masked_scatter = placing.masked_scatter
    scatter_reduce = numpy_keywords(placing.scatter_reduce)

    is_complex = tensor_types.is_complex

    round_ = overwriting(arithmetic.round)
    frac_ = overwriting(arithmetic.frac)
    clamp_min_ = overwriting(comparison.clamp_min)
    clamp_max_ = overwriting(comparison.clamp_max)
    logical_not_ = overwriting(comparison.logical_not)
    bitwise_not_ = overwriting(comparison.bitwise_not)
    tril_ = overwriting(diagonals.tril)
    triu_ = overwriting(diagonals.triu)
    index_fill_ = overwriting(placing.index_fill)
    index_copy_ = overwriting(placing.index_copy)
    masked_scatter_ = overwriting(placing.masked_scatter)
    nan_to_num_ = overwriting(limits.nan_to_num)
    cumsum_ = overwriting(scans.cumsum)
    cumprod_ = overwriting(scans.cumprod)
    addmm_ = overwriting(contractions.addmm)
    addmv_ = overwriting(contractions.addmv)
    baddbmm_ = overwriting(contractions.baddbmm)
    scatter_reduce_ = overwriting(placing.scatter_reduce)
    renorm_ = overwriting(norms.renorm)
    atan2_ = overwriting(trigonometry.atan2)
    asinh_ = overwriting(trigonometry.asinh)
    acosh_ = overwriting(trigonometry.acosh)
    atanh_ = overwriting(trigonometry.atanh)
    hypot_ = overwriting(trigonometry.hypot)
    deg2rad_ = overwriting(trigonometry.deg2rad)
    rad2deg_ = overwriting(trigonometry.rad2deg)
    exp2_ = overwriting(special_functions.exp2)
    erfc_ = overwriting(special_functions.erfc)
    lgamma_ = overwriting(special_functions.lgamma)
    digamma_ = overwriting(special_functions.digamma)
    logit_ = overwriting(special_functions.logit)
    xlogy_ = overwriting(special_functions.xlogy)
    heaviside_ = overwriting(comparison.heaviside)
    bitwise_left_shift_ = overwriting(comparison.bitwise_left_shift)
    bitwise_right_shift_ = overwriting(comparison.bitwise_right_shift)
    fill_diagonal_ = fill_diagonal_
    resize_as_ = resize_as_
    squeeze_ = viewing(views.squeeze)
    unsqueeze_ = viewing(views.unsqueeze)
    t_ = viewing(views.t)
    transpose_ = viewing(views.transpose)
    apply_ = apply_
    resize_ = resize_

    det = _matrices.det
    inverse = _matrices.inverse
    logdet = _matrices.logdet
    matrix_power = _matrices.matrix_power
    pinverse = _matrices.pinverse
    slogdet = _matrices.slogdet
    svd = _matrices.svd

    # Other names for the same methods, most of them NumPy's.
    absolute = abs
    negative = neg
    subtract = sub
    multiply = mul
    divide = true_divide = div
    sgn = sign
    fix = trunc
    arccos = acos
    arcsin = asin
    arctan = atan
    arctan2 = atan2
    arccosh = acosh
    arcsinh = asinh
    arctanh = atanh
    greater = gt
    greater_equal = ge
    less = lt
    less_equal = le
    not_equal = ne
    ger = outer
    moveaxis = movedim
    swapdims = transpose
    clip = clamp
    clip_ = clamp_
    subtract_ = sub_
    multiply_ = mul_
    divide_ = true_divide_ = div_
