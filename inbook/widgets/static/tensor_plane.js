// Heat maps, grids and images: one or more tiles of cells, under a layer of labels and marks.
import { clamp, html, inkOn, range, svg } from "./common.js";
import { formatElement, fractionOf, indexTicks } from "./tensor_data.js";

const TALLEST_PLANE = 420;
const TILE_GAP = 5;
const NAN_COLOR = "#c81e3c";
const INFINITE_COLOR = "#8a2be2";

const channelsOf = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
export const tickLabel = (text, x, y, anchor = "middle") =>
  svg("text", { x, y, "text-anchor": anchor, class: "inbook-tensor-tick" }, String(text));

// A cell may be smaller than a pixel, so NaN gets a disc and infinity a diamond. Crowds are thinned out.
export class BrokenMarks {
  paths = { inf: new Map(), nan: new Map() };

  add(value, x, y) {
    const [marks, key] = [this.paths[Number.isNaN(value) ? "nan" : "inf"], (y >> 4) * 4096 + (x >> 4)];
    if (!marks.has(key)) marks.set(key, `M${x},${y}`);
  }

  draw() {
    const shapes = { inf: "m-5.5,0l5.5,-5.5l5.5,5.5l-5.5,5.5z", nan: "m-4.5,0a4.5,4.5 0 1 0 9,0a4.5,4.5 0 1 0 -9,0" };
    return Object.entries(this.paths).map(([kind, marks]) => {
      const d = [...marks.values()].map((start) => start + shapes[kind]).join("");
      return d && svg("path", { d, class: `inbook-tensor-${kind}` });
    });
  }
}

function planTiles({ spans, state }, room) {
  const [tiles, channels, rows, columns] = spans.map((span) => span.extent);
  const isTable = state.mode === "grid" && channels > 1;
  const count = isTable ? tiles * channels : tiles;
  const cellFor = (across) => [
    Math.min(((room + TILE_GAP) / across - TILE_GAP) / columns, 64),
    Math.min(((TALLEST_PLANE + TILE_GAP) / Math.ceil(count / across) - TILE_GAP) / rows, 34),
  ];
  // The largest cells win, but full rows are worth a little size.
  const merit = (across) => Math.min(...cellFor(across)) * (count % across ? 0.85 : 1);
  const across = isTable ? channels : range(count).reduce((best, n) => (merit(n + 1) >= merit(best) ? n + 1 : best), 1);
  let [wide, tall] = cellFor(across);
  const hasNumbers = state.mode !== "images" && wide >= 38 && tall >= 16;
  if (!hasNumbers) {
    const [side, least] = [Math.min(wide, tall), state.mode === "heatmap" ? 160 : 24];
    [wide, tall] = [Math.max(side, Math.min(wide, least / columns)), Math.max(side, Math.min(tall, least / rows))];
  }
  const [width, height] = [wide * columns, tall * rows].map((length) => Math.max(1, Math.floor(length + 1e-6)));
  return { isTable, count, across, width, height, hasNumbers };
}

// `onBroken` hears of every NaN and infinity, whether or not its cell gets a pixel.
function paintTile(frame, layer, first, plan, onBroken) {
  const [, channels, rows, columns] = frame.spans;
  const isImage = frame.state.mode === "images";
  const scale = isImage ? layer.imageScale : layer.scale;
  const ramp = scale.ramp.map(channelsOf);
  const depth = isImage ? channels.count : 1;
  const read = (row, column, channel) =>
    Number(layer.values[first + row * rows.stride + column * columns.stride + channel * channels.stride]);
  const width = Math.min(columns.count, Math.ceil(plan.width * devicePixelRatio));
  const height = Math.min(rows.count, Math.ceil(plan.height * devicePixelRatio));
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const [row, column] = [Math.floor((y * rows.count) / height), Math.floor((x * columns.count) / width)];
      const color = isImage
        ? [0, 1, 2].map((channel) => 255 * fractionOf(read(row, column, channel % depth), scale.range))
        : ramp[Math.round(fractionOf(read(row, column, 0), scale.range) * (ramp.length - 1)) || 0];
      image.data.set(color, 4 * (y * width + x));
    }
  }
  const [nan, infinite] = [NAN_COLOR, INFINITE_COLOR].map(channelsOf);
  for (let row = 0; row < rows.count; row++) {
    for (let column = 0; column < columns.count; column++) {
      for (let channel = 0; channel < depth; channel++) {
        const value = read(row, column, channel);
        if (Number.isFinite(value)) continue;
        const [along, down] = [(column + 0.5) / columns.count, (row + 0.5) / rows.count];
        const pixel = Math.floor(down * height) * width + Math.floor(along * width);
        image.data.set(Number.isNaN(value) ? nan : infinite, 4 * pixel);
        onBroken(value, along * plan.width, down * plan.height);
      }
    }
  }
  const canvas = html("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function cellNumber(value, { scale }, dtype, [x, y, width, height]) {
  const texts = [3, 2, 1].map((digits) => formatElement(value, dtype, digits));
  const text = texts.find((each) => each.length * 6.8 <= width - 4) ?? "…";
  const color = scale.ramp[Math.round(fractionOf(Number(value), scale.range) * (scale.ramp.length - 1))];
  const fill = Number.isFinite(Number(value)) ? inkOn(color) : "#fff";
  return svg("text", { x: x + width / 2, y: y + height / 2, fill, class: "inbook-tensor-number" }, text);
}

// Like the charts, it returns its size and contents, `cellAt(x, y)`, and `boxOf(cell)`.
export function drawPlane(frame, layer, dtype, room) {
  const [tiles, channels, rows, columns] = frame.spans;
  const left = 12 + 7 * String(Math.max(tiles.start + tiles.extent, rows.start + rows.extent, 10)).length;
  const top = 18;
  const plan = planTiles(frame, room - left - 8);
  const { isTable, count, across, width, height } = plan;
  const down = Math.ceil(count / across);
  const cornerOf = (n) => [left + (n % across) * (width + TILE_GAP), top + Math.floor(n / across) * (height + TILE_GAP)];
  const tileOf = (n) => (isTable ? [Math.floor(n / across), n % across] : [n, 0]);
  const [wide, tall] = [width / columns.count, height / rows.count];
  const boxOf = ([tile, channel, row, column]) => {
    const [x, y] = cornerOf(isTable ? tile * across + channel : tile);
    return [x + column * wide, y + row * tall, wide, tall];
  };
  // A drag stays within the tile of the cell that it began `from`.
  const cellAt = (x, y, from) => {
    const [along, below] = [Math.floor((x - left) / (width + TILE_GAP)), Math.floor((y - top) / (height + TILE_GAP))];
    if (!from && (along < 0 || along >= across || below < 0 || below * across + along >= count)) return null;
    const tile = from?.slice(0, 2) ?? tileOf(below * across + along);
    const [x0, y0] = boxOf([...tile, 0, 0]);
    const [row, column] = [Math.floor((y - y0) / tall), Math.floor((x - x0) / wide)];
    return [...tile, clamp(row, 0, rows.count - 1), clamp(column, 0, columns.count - 1)];
  };

  const [marks, labels] = [new BrokenMarks(), []];
  const canvases = range(count).map((n) => {
    const [x, y] = cornerOf(n);
    const onBroken = (value, along, below) => plan.hasNumbers || marks.add(value, x + along, y + below);
    const canvas = paintTile(frame, layer, frame.place([...tileOf(n), 0, 0]), plan, onBroken);
    canvas.style.cssText = `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;
    for (const place of range(plan.hasNumbers ? rows.count * columns.count : 0)) {
      const cell = [...tileOf(n), Math.floor(place / columns.count), place % columns.count];
      labels.push(cellNumber(layer.values[frame.place(cell)], layer, dtype, boxOf(cell)));
    }
    if (count > 1 && n % across === 0 && (n / across) % Math.ceil(14 / (height + TILE_GAP)) === 0) {
      labels.push(tickLabel(tiles.start + tileOf(n)[0], left - 6, y + height / 2, "end"));
    }
    return canvas;
  });
  if (count === 1) {
    labels.push(indexTicks(columns, width).map(([index, x]) => tickLabel(index, left + x, top - 9)));
    labels.push(indexTicks(rows, height, 28).map(([index, y]) => tickLabel(index, left - 6, top + y, "end")));
  } else if (isTable) {
    const ticks = indexTicks(channels, across * (width + TILE_GAP));
    labels.push(ticks.map(([index, x]) => tickLabel(index, left + x - TILE_GAP / 2, top - 9)));
  }
  return { height: top + down * (height + TILE_GAP), left, canvases, shapes: [labels, marks.draw()], cellAt, boxOf };
}
