// The line along one axis, and the histogram of the whole tensor.
import { clamp, counted, formatCount, formatNumber, svg } from "./common.js";
import { fractionOf, indexTicks, roundTicks } from "./tensor_data.js";
import { BrokenMarks, tickLabel } from "./tensor_plane.js";

const CHART = { left: 56, top: 20, height: 220, bottom: 240 };

function gridLines([low, high], width, least, format) {
  const ticks = roundTicks(low, high, Math.max(least, high / 6 - low / 6));
  return ticks.map((tick) => {
    const y = CHART.bottom - fractionOf(tick, [low, high]) * CHART.height;
    const line = svg("path", { d: `M${CHART.left},${y}h${width}`, class: "inbook-tensor-rule" });
    return [line, tickLabel(format(tick), CHART.left - 6, y, "end")];
  });
}

export function drawLine(frame, layer, room) {
  const [span, width] = [frame.spans[3], room - CHART.left - 24];
  const pixels = Math.min(span.count, Math.ceil(width));
  const [lows, highs] = [Array(pixels).fill(Infinity), Array(pixels).fill(-Infinity)];
  const marks = new BrokenMarks();
  for (let cell = 0; cell < span.count; cell++) {
    const pixel = Math.floor((cell * pixels) / span.count);
    for (const values of layer.lows ? [layer.lows, layer.highs] : [layer.values]) {
      const value = Number(values[frame.offset + cell * span.stride]);
      if (!Number.isFinite(value)) marks.add(value, CHART.left + ((pixel + 0.5) / pixels) * width, 8);
      else [lows[pixel], highs[pixel]] = [Math.min(lows[pixel], value), Math.max(highs[pixel], value)];
    }
  }
  const limits = lows.some(Number.isFinite) ? [Math.min(...lows), Math.max(...highs)] : [0, 1];
  const yOf = (value) => CHART.bottom - fractionOf(value, limits) * CHART.height;
  const strokes = lows.map((low, pixel) => {
    const x = CHART.left + ((pixel + 0.5) / pixels) * width;
    return low < Infinity ? `${lows[pixel - 1] < Infinity ? "L" : "M"}${x},${yOf(low)}V${yOf(highs[pixel])}` : "";
  });
  const wide = width / span.count;
  return {
    height: CHART.bottom + 22,
    shapes: [
      gridLines(limits, width, 0, (tick) => formatNumber(tick, 4)),
      indexTicks(span, width).map(([index, x]) => tickLabel(index, CHART.left + x, CHART.bottom + 13)),
      svg("path", { d: strokes.join(""), class: "inbook-tensor-line" }),
      marks.draw(),
    ],
    cellAt: (x) => [0, 0, 0, clamp(Math.floor((x - CHART.left) / wide), 0, span.count - 1)],
    boxOf: (cell) => [CHART.left + cell[3] * wide, CHART.top, wide, CHART.height],
  };
}

export function drawHistogram({ histogram }, room, tell) {
  const { counts, width: whole } = histogram;
  const [low, high] = histogram.range;
  const [width, most] = [room - CHART.left - 24, Math.max(...counts, 1)];
  const wide = width / counts.length;
  const edge = (bin) => formatNumber(low * (1 - bin / counts.length) + high * (bin / counts.length), 3);
  const bars = counts.map((count, bin) => {
    const [x, height] = [CHART.left + bin * wide, count && Math.max(2, (CHART.height * count) / most)];
    const ends = whole ? [low + bin * whole, low + (bin + 1) * whole - 1] : [edge(bin), edge(bin + 1)];
    const text = `${[...new Set(ends)].join(" to ")}: ${counted(count, "element")}`;
    return svg(
      "g",
      { class: "inbook-tensor-bin", pointerenter: () => tell(text) },
      svg("rect", { x, y: CHART.top, width: wide, height: CHART.height }),
      svg("rect", { x: x + 0.5, y: CHART.bottom - height, width: Math.max(wide - 1, 1), height }),
    );
  });
  const limits = whole ? [low - 0.5, high + 0.5] : [low, high];
  const ticks = roundTicks(low, high, Math.max(whole ? 1 : 0, (high / width - low / width) * 56));
  const xOf = (tick) => CHART.left + width * (low < high ? fractionOf(tick, limits) : 0.5);
  const labels = ticks.map((tick) => tickLabel(formatNumber(tick, 4), xOf(tick), CHART.bottom + 13));
  return { height: CHART.bottom + 22, shapes: [gridLines([0, most], width, 1, formatCount), bars, labels] };
}
