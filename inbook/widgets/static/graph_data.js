// Unpacks what payload.py sent, and answers questions about it.
import { formatBytes, formatNumber, formatSeconds, range } from "./common.js";

export const WARNINGS = { broken: 1, zero: 2, cut: 4 };
const [BINS, MOST_LISTED] = [24, 32];
const FIGURES = ["elements", "nans", "infinities", "zeros", "minimum", "maximum", "mean", "deviation", "size"];

function readStatistics(buffer, start) {
  if (start < 0) return null;
  const read = Object.fromEntries(FIGURES.map((name, i) => [name, buffer.getFloat64(start + 8 * i, true)]));
  const bins = start + 8 * FIGURES.length;
  const listed = range(read.elements <= MOST_LISTED ? read.elements : 0);
  read.counts = range(BINS).map((bin) => buffer.getUint16(bins + 2 * bin, true));
  read.numbers = listed.map((i) => buffer.getFloat64(bins + 4 * BINS + 8 * i, true));
  read.size = read.nans ? NaN : read.infinities ? Infinity : read.elements ? read.size : null;
  read.figure = read.elements === 1 ? read.numbers[0] : read.size; // a scalar keeps its sign
  return read;
}

// The mean size over all of an op's outputs, as in gradients.py.
function pooled(all) {
  if (all.length === 1) return all[0];
  const known = all.filter((each) => each?.elements);
  const total = (amount) => known.reduce((sum, each) => sum + amount(each), 0);
  const size = total((each) => each.size * each.elements) / total((each) => each.elements);
  return known.length ? { size, figure: size } : null;
}

class Value {
  users = [];
  starts = { data: -1, grad: -1 };
  arrivals = [];

  constructor(form) {
    [this.shape, this.dtype, this.bytes] = form;
  }

  fill([data, grad, arrivals], buffer) {
    Object.assign(this, { buffer, starts: { data, grad } });
    this.arrivals = arrivals.map(([op, share, total]) => ({ op, share: Number(share), total: total && Number(total) }));
  }

  get data() {
    return readStatistics(this.buffer, this.starts.data);
  }

  get grad() {
    return readStatistics(this.buffer, this.starts.grad);
  }
}

// Stands for an op that one repeat of a loop lacks.
export const ABSENT = { label: "Not in this repeat", layer: "", inputs: [], forward: null, backward: null, multiplyAdds: 0 };
ABSENT.outputs = [new Value([[], "", 0])];

export class GraphData {
  constructor(layout, figures, buffer) {
    Object.assign(this, layout);
    const places = new Map(this.ops.map((vertex, place) => [vertex, place]));
    this.vertices = this.vertices.map(([about, inputs, forms], id) => {
      const [kind, label, variable, layer, layerKind, line, cut, cutLine, multiplyAdds] = this.shared[about];
      const op = places.get(id) ?? -1;
      const vertex = { id, op, kind, label, variable, layer, layerKind, line, cut, cutLine, multiplyAdds };
      return { ...vertex, inputs, outputs: forms.map((form) => new Value(this.shared[form])) };
    });
    this.ops = this.ops.map((vertex) => this.vertices[vertex] ?? ABSENT);
    for (const op of this.ops) for (const edge of op.inputs) this.value(edge).users.push(op);
    this.items.forEach((item, id) => {
      Object.assign(item, { id, stride: (item.end - item.first) / item.count });
      item.children = item.children.map((child) => Object.assign(this.items[child], { parent: item }));
    });
    this.root = this.items[0];
    this.leafCards = new Map(this.items.filter((item) => item.kind === "leaf").map((item) => [item.vertex, item]));
    this.fill(figures, buffer);
  }

  // Takes the figures of any graph that has this layout.
  fill({ measured, noise, ...rest }, buffer) {
    Object.assign(this, rest, { noise: new Set(noise) });
    measured.forEach(([values, forward, backward], id) => {
      const { outputs } = Object.assign(this.vertices[id], { forward, backward });
      values.forEach((value, output) => outputs[output].fill(value, buffer));
    });
  }

  value([vertex, output]) {
    return this.vertices[vertex].outputs[output];
  }

  // An item stands for other ops as the loops around it are scrubbed.
  shift(item) {
    return item.parent ? this.shift(item.parent) + item.parent.repeat * item.parent.stride : 0;
  }

  span(item, onlyThisRepeat = false) {
    const first = item.first + this.shift(item) + (onlyThisRepeat ? item.repeat * item.stride : 0);
    return [first, first + (onlyThisRepeat ? item.stride : item.end - item.first)];
  }

  // A box goes by its last op.
  vertexOf(item) {
    return item.kind === "leaf" ? this.vertices[item.vertex] : this.lastOp(this.span(item));
  }

  lastOp([first, end]) {
    while (end > first + 1 && this.ops[end - 1] === ABSENT) end--;
    return this.ops[end - 1];
  }

  nameOf(item) {
    let loop = item;
    while (loop.parent && loop.kind !== "loop") loop = loop.parent;
    return item.names[loop.repeat % item.names.length] ?? "";
  }

  // Scrubs each loop to the repeat that holds a vertex, and returns its card, or that of its first user.
  turnTo(vertex) {
    if (vertex.op < 0) return this.leafCards.get(vertex.id) ?? this.turnTo(vertex.outputs[0].users[0]);
    let [item, op] = [this.root, vertex.op];
    while (item.children.length) {
      item.repeat = Math.floor((op - item.first) / item.stride);
      op -= item.repeat * item.stride;
      item = item.children.find((child) => child.kind !== "leaf" && child.first <= op && op < child.end);
    }
    return item;
  }

  // A figure is a size for the colour, and its text.
  figure(vertex, metric) {
    const value = vertex.outputs[0];
    if (metric === "gradient" && this.noise.has(vertex.id)) return { size: 0, text: "∇ ≈0" };
    if (this.metrics[metric].addsUp) return this.sum([vertex], metric);
    const statistics = metric === "gradient" ? pooled(vertex.outputs.map((each) => each.grad)) : value.data;
    const reason = vertex.cut === "frozen" ? "frozen" : vertex.kind === "parameter" && this.hasAllGradients ? "no grad" : "";
    if (statistics?.size == null) return { text: metric === "gradient" ? reason : "" };
    return { size: statistics.size, text: (metric === "gradient" ? "∇ " : "") + formatNumber(statistics.figure) };
  }

  sum(vertices, metric) {
    const bytes = (vertex) => vertex.outputs.reduce((sum, value) => sum + value.bytes, 0);
    const amount = metric === "time" ? (vertex) => vertex.forward + vertex.backward : bytes;
    const size = vertices.reduce((sum, vertex) => sum + amount(vertex), 0);
    return size ? { size, text: (metric === "time" ? formatSeconds : formatBytes)(size) } : { text: "" };
  }

  warningsIn([first, end]) {
    return this.ops.slice(first, end).reduce((flags, op) => flags | this.warnings[op.id], 0);
  }

  search(query) {
    const wanted = query.trim().toLowerCase();
    const flag = { nan: WARNINGS.broken, zero: WARNINGS.zero }[wanted];
    const matches = (texts) => (vertex) => texts(vertex).some((text) => text?.toLowerCase().includes(wanted));
    if (!wanted) return [];
    if (flag > 0) return this.ops.filter((op) => this.warnings[op.id] & flag);
    const shown = this.vertices.filter((vertex) => vertex.op >= 0 || this.leafCards.has(vertex.id));
    const named = shown.filter(matches((v) => [v.label, v.variable, v.layer, v.layerKind, v.cut]));
    if (named.length) return named;
    return this.vertices.filter(matches((v) => [v.kind === "constant" ? "" : v.label, v.line?.[1]]));
  }
}

export function describeVertex({ kind, label, variable, layer }) {
  return kind === "op" ? variable || (layer ? `${layer} (${label})` : label) : label;
}
