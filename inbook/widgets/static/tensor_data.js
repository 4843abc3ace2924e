// The tensor as it was sent, and which part of it is on show. tensor/arrangement.py has the same rules.
import { clamp, formatNumber } from "./common.js";

export const ROLES = ["tiles", "channels", "rows", "columns"];
const USED_ROLES = { heatmap: ROLES.slice(2), grid: ROLES, images: ROLES, line: ["columns"], histogram: [] };
const TYPED_ARRAYS = {
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float32: Float32Array,
  float64: Float64Array,
};

export function unpackTensor(model) {
  const data = JSON.parse(model.get("_data"));
  const { buffer, byteOffset, byteLength } = model.get("_buffer");
  const aligned = buffer.slice(byteOffset, byteOffset + byteLength);
  for (const layer of data.layers) {
    for (const [name, [type, start, count]] of Object.entries(layer.arrays)) {
      layer[name] = new TYPED_ARRAYS[type](aligned, start, count);
    }
  }
  return data;
}

export const stateKey = ({ mode, axes, position, zoom }) =>
  JSON.stringify([mode, ROLES.map((role) => axes[role]), position, zoom]);

// For each of ROLES: its axis or null, that axis's size, and the start and extent that are on show.
export function visibleSpans(shape, { mode, axes, position, zoom }) {
  const used = ROLES.map((role) => (USED_ROLES[mode].includes(role) ? axes[role] : null));
  if (mode === "images" && ![3, 4].includes(shape[used[1]])) used[1] = null;
  const sizes = used.map((axis) => shape[axis] ?? 1);
  const side = Math.max(sizes[2], sizes[3]);
  const both = side <= 8 ? 16 : side <= 32 ? 8 : 4;
  const page = mode === "grid" && sizes[1] > 1 ? [both, both] : [side <= 32 ? 64 : side <= 128 ? 16 : 8, 4];
  return [...page, ...(zoom ?? sizes.slice(2))].map((most, role) => {
    const [axis, size, extent] = [used[role], sizes[role], Math.min(most, sizes[role])];
    return { axis, size, extent, start: Math.min(position[axis] ?? 0, size - extent) };
  });
}

// What can be drawn now: any state of a tensor that came whole, or else the part that the kernel last sent.
// Each span gains `count` cells, which are `step` elements apart in the tensor and `stride` in the arrays.
export class TensorFrame {
  constructor(data, wanted) {
    this.state = data.part?.state ?? wanted;
    this.spans = visibleSpans(data.shape, this.state);
    this.corner = [...this.state.position];
    this.spans.forEach((span, role) => {
      span.step = data.part?.steps[role] ?? 1;
      span.count = Math.ceil(span.extent / span.step);
      if (span.axis !== null) this.corner[span.axis] = span.start;
    });
    const sizes = data.part ? this.spans.map((span) => span.count) : data.shape;
    const strides = sizes.map((_, axis) => sizes.slice(axis + 1).reduce((a, b) => a * b, 1));
    this.spans.forEach((span, role) => (span.stride = strides[data.part ? role : span.axis] ?? 0));
    this.offset = data.part ? 0 : this.corner.reduce((sum, index, axis) => sum + index * strides[axis], 0);
  }

  // A cell is four numbers, one for each of ROLES.
  place(cell) {
    return this.spans.reduce((sum, span, role) => sum + cell[role] * span.stride, this.offset);
  }

  index(cell) {
    const index = [...this.corner];
    this.spans.forEach(({ axis, step }, role) => axis !== null && (index[axis] += cell[role] * step));
    return index;
  }

  // The cell that holds an element, or null if it is not on show.
  cell(index) {
    const cell = this.spans.map(({ axis, start, step }) => Math.floor(((index[axis] ?? 0) - start) / step));
    const isDrawn = (axis) => this.spans.some((span) => span.axis === axis);
    const isInSlice = index.every((at, axis) => isDrawn(axis) || at === this.corner[axis]);
    return isInSlice && cell.every((at, role) => at >= 0 && at < this.spans[role].count) ? cell : null;
  }
}

export function formatElement(value, dtype, digits) {
  if (dtype === "bool") return value ? "True" : "False";
  return dtype.includes("int") ? String(value) : formatNumber(value, digits);
}

// Halves, since the whole range may overflow.
export const fractionOf = (value, [low, high]) => clamp((value / 2 - low / 2) / (high / 2 - low / 2 || 1), 0, 1);

// Round numbers from `low` to `high`, at least `least` apart.
export function roundTicks(low, high, least) {
  if (!(least > 0 && least < Infinity)) return [low];
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(low / step);
  const length = clamp(Math.floor(high / step + 1e-9) - first + 1, 0, 100);
  return Array.from({ length }, (_, place) => (first + place) * step);
}

// Pairs of an index and its distance along a side of `length` pixels.
export function indexTicks({ axis, start, extent }, length, room = 16 + 7 * String(start + extent).length) {
  if (axis === null) return [];
  const indices = roundTicks(start, start + extent - 1, Math.max(1, (extent * room) / length));
  return indices.map((index) => [index, ((index - start + 0.5) / extent) * length]);
}
