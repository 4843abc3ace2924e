// Scales and ticks, for the run view's charts.
import { clamp, formatNumber, range, svg } from "./common.js";

const LARGEST = 1e300; // so that a range can't overflow

export const withCommas = (count) => Math.round(count).toLocaleString("en");
export const pathThrough = (points) => points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

export function extentOf(numbers) {
  let [low, high] = [Infinity, -Infinity];
  for (const number of numbers) if (Number.isFinite(number)) [low, high] = [Math.min(low, number), Math.max(high, number)];
  return low <= high ? [Math.max(low, -LARGEST), Math.min(high, LARGEST)] : null;
}

export function roundTicks(low, high, most, smallest = 0) {
  const rough = Math.max((high - low) / most, smallest);
  const gap = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough * 0.999);
  const first = Math.ceil(low / gap - 1e-9);
  return range(Math.max(Math.floor(high / gap + 1e-9) - first + 1, 0)).map((i) => (first + i) * gap);
}

// A vertical axis that covers `numbers`. On a logarithmic one, zero lies at the bottom.
export function valueAxis(numbers, isLog, top, bottom) {
  let [low, high] = extentOf(isLog ? numbers.map(Math.log10) : numbers) ?? [0, 1];
  const isFlat = high - low <= 1e-3 * (isLog ? 1 : Math.abs(high) || 1e-280);
  const spare = isFlat ? 0.05 * (isLog ? 1 : Math.abs(high) || 20) : 0.04 * (high - low);
  [low, high] = [!isLog && low >= 0 ? Math.max(low - spare, 0) : low - spare, high + spare];
  const most = Math.max((bottom - top) / 21, 5);
  let ticks = isLog ? roundTicks(low, high, most, 1).map((power) => Number(`1e${power}`)) : roundTicks(low, high, most);
  if (isLog && ticks.length < 2) {
    const within = (tick) => Math.log10(tick) >= low && Math.log10(tick) <= high;
    ticks = range(3).flatMap((i) => [1, 2, 5].map((factor) => factor * 10 ** (Math.floor(low) + i))).filter(within);
    if (ticks.length < 2) ticks = roundTicks(10 ** low, 10 ** high, 3);
  }
  const y = (value) => bottom - (bottom - top) * clamp(((isLog ? Math.log10(value) : value) - low) / (high - low), 0, 1);
  return { y, ticks };
}

const formatTick = (tick) => formatNumber(tick, Math.abs(tick) < 1e4 ? 4 : 3);

export function gridLines({ y, ticks }, left, right, format = formatTick) {
  return ticks.map((tick) => [
    svg("path", { class: "run-grid", d: pathThrough([[left, y(tick)], [right, y(tick)]]) }),
    svg("text", { class: "run-tick end", x: left - 5, y: y(tick) }, format(tick)),
  ]);
}

// The stretches of `items` that pass a test.
export function stretchesOf(items, passes) {
  const found = [[]];
  for (const item of items) {
    if (passes(item)) found.at(-1).push(item);
    else if (found.at(-1).length) found.push([]);
  }
  return found.filter((stretch) => stretch.length);
}
