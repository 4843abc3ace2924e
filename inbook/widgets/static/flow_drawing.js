// The pieces of the gradient-flow view. Each SVG is stretched to its box, so nothing is redrawn on a resize.
import { clamp, formatNumber, html, inkOn, range, sizeColor, svg } from "./common.js";

const FLOW_SPAN = 1000; // of an SVG's own coordinates
const MOST_DOTTED = 60;

// Reads what `_packed` in flow/chart.py wrote.
export function readCell([label, mean, band, elements, zeros, broken, lowest, heights]) {
  const size = Number(mean);
  const status = !elements ? "absent" : band ? "finite" : size === 0 ? "zero" : "broken";
  return { label, mean: size, band, elements, zeros, broken, lowest, heights, status };
}

const flowTicks = ([low, high, step]) => range((high - low) / step + 1).map((index) => low + index * step);
const flowPlace = (log, [low, high]) => Math.round(10 * FLOW_SPAN * clamp((log - low) / (high - low), 0, 1)) / 10;
const tickText = (exponent) => (Math.abs(exponent) < 3 ? formatNumber(10 ** exponent) : `1e${exponent}`);
const flowPath = (kind, d, style) => svg("path", { class: `flow-${kind}`, d, style });

function stretched(viewBox, ...children) {
  return svg("svg", { viewBox, preserveAspectRatio: "none", "aria-hidden": "true" }, children);
}

export function flowAxis(scale) {
  return html("div", { class: "flow-axis" }, flowTicks(scale).map((tick) => html("span", {}, tickText(tick))));
}

export function flowChip(cell, scale, ramp) {
  if (cell.status === "absent") return html("span");
  const color = sizeColor(cell.mean, scale, ramp);
  const style = `background: ${color}; color: ${inkOn(color)}`;
  return html("span", { class: "flow-chip", "data-status": cell.status, style }, cell.label);
}

// A histogram by powers of two, mirrored about the row's middle, with a bar at the mean.
export function flowViolin(cell, scale, ramp) {
  const grid = flowTicks(scale).map((tick) => `M${flowPlace(tick, scale)} -52V52`);
  const shapes = [flowPath("grid", grid.join(""))];
  if (cell.band && cell.elements > 1) {
    const outline = [0, ...cell.heights, 0].map((height, index) => [
      flowPlace((cell.lowest + index - 0.5) * Math.log10(2), scale),
      height,
    ]);
    const points = [...outline, ...outline.map(([x, height]) => [x, -height]).reverse()];
    shapes.push(flowPath("violin", `M${points.join("L")}Z`, `fill: ${sizeColor(cell.mean, scale, ramp)}`));
  }
  if (cell.band) shapes.push(flowPath("mean", `M${flowPlace(Math.log10(cell.mean), scale)} -36V36`));
  const words = cell.status === "absent" ? cell.label : cell.broken > 0 && `${percent(cell.broken, cell)} not finite`;
  return html(
    "div",
    { class: "flow-plot" },
    stretched(`0 -52 ${FLOW_SPAN} 104`, shapes),
    words && html("span", {}, words),
  );
}

export function percent(count, { elements }) {
  const share = (100 * count) / elements;
  return share < 1 ? "<1%" : share > 99 && share < 100 ? ">99%" : `${Math.round(share)}%`;
}

// Every row at once, from the loss on the left to the input on the right.
export function flowOverview(rows, scale) {
  const x = (index) => (((index + 0.5) / rows.length) * FLOW_SPAN).toFixed(2);
  const y = (log) => FLOW_SPAN - flowPlace(log, scale);
  const sized = (column) => rows.filter((row) => row[column].band);
  const means = (column) => sized(column).map((row) => [x(row.index), y(Math.log10(row[column].mean))]);
  const edge = (side) => sized("activation").map((row) => [x(row.index), y(row.activation.band[side])]);
  const dots = (points) => points.map((point) => `M${point}h.001`).join("");
  const line = means("activation");
  const shapes = [
    flowPath("grid", flowTicks(scale).map((tick) => `M0 ${y(tick)}H${FLOW_SPAN}`).join("")),
    line.length > 0 && flowPath("band", `M${[...edge(0), ...edge(1).reverse()].join("L")}Z`),
    line.length > 0 && flowPath("line", `M${line.join("L")}`),
    line.length <= MOST_DOTTED && flowPath("dots", dots(line)),
    flowPath("squares", dots(means("weights"))),
  ];
  const label = (text, top, kind) => html("span", { class: kind, style: `top: ${top / 10}%` }, text);
  const labels = flowTicks(scale).map((tick) => label(tickText(tick), y(tick)));
  for (const [status, text, level] of [["broken", "NaN, inf", -130], ["zero", "zero", FLOW_SPAN + 130]]) {
    const marked = rows.filter((row) => row.activation.status === status || row.weights.status === status);
    if (!marked.length) continue;
    shapes.push(flowPath(status, dots(marked.map((row) => [x(row.index), level]))));
    labels.push(label(text, level, `flow-${status}`));
  }
  return [stretched(`0 0 ${FLOW_SPAN} ${FLOW_SPAN}`, shapes), ...labels];
}
