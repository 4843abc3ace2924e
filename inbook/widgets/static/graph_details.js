// The panel that tells of the selected node.
import { counted, formatBytes, formatCount, formatNumber, formatSeconds, formatShape, html, range } from "./common.js";
import { ABSENT, describeVertex } from "./graph_data.js";

const MOST_INPUTS = 8;
const CUTS = {
  detach: "detach() cuts off its gradient",
  no_grad: "It was made under no_grad(), so it has no gradient",
  frozen: "A frozen weight has no gradient, and nor has what comes from such weights alone",
  integer: "An op with an integer or boolean result cuts off its gradient",
};

function facts(pairs) {
  const known = pairs.filter((pair) => pair?.[1]);
  return html("dl", {}, known.map(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)]));
}

const sourceLine = (line) => line && [html("div", { class: "inbook-muted" }, line[0]), line[1] && html("pre", {}, line[1])];

function histogram({ counts, minimum, maximum }) {
  const most = Math.max(...counts, 1);
  const bars = counts.map((count) => html("i", { style: `height: ${count && Math.max(4, (100 * count) / most)}%` }));
  const ends = [minimum, maximum].map((end) => html("span", {}, formatNumber(end, 3)));
  return [html("div", { class: "inbook-histogram" }, bars), html("div", { class: "inbook-ends" }, ends)];
}

function numberTable(numbers, shape) {
  const columns = shape.length > 1 && shape.at(-1) <= 5 ? shape.at(-1) : 4;
  const digits = Math.min(4, 7 - columns); // as many as fit the panel
  const cells = (row) => numbers.slice(row * columns, (row + 1) * columns).map((n) => html("td", {}, formatNumber(n, digits)));
  return html("table", {}, range(Math.ceil(numbers.length / columns)).map((row) => html("tr", {}, cells(row))));
}

function distribution(title, statistics, shape, absent) {
  if (!statistics) return [html("h5", {}, title), html("div", { class: "inbook-muted" }, absent)];
  const { elements, numbers, nans, infinities, zeros } = statistics;
  const count = (some, style) =>
    some && html("span", { class: style }, `${some.toLocaleString("en")} (${formatNumber((100 * some) / elements)}%)`);
  return [
    html("h5", {}, title),
    numbers.length > 0 && numberTable(numbers, shape),
    elements > 6 && nans + infinities < elements && histogram(statistics),
    elements > 1 &&
      facts([
        ["mean ± std", `${formatNumber(statistics.mean, 3)} ± ${formatNumber(statistics.deviation, 3)}`],
        ["mean size", formatNumber(statistics.size, 3)],
        ["zeros", count(zeros)],
        ["NaN", count(nans, "broken")],
        ["infinite", count(infinities, "broken")],
      ]),
  ];
}

function costs(data, vertices) {
  const sum = (amount) => vertices.reduce((all, vertex) => all + amount(vertex), 0);
  const [forward, backward] = [sum((vertex) => vertex.forward), sum((vertex) => vertex.backward)];
  const [bytes, products] = [data.sum(vertices, "memory").size, sum((vertex) => vertex.multiplyAdds)];
  return [
    ["memory", bytes && formatBytes(bytes)],
    ["FLOPs", products && formatCount(2 * products)],
    ["forward", forward && formatSeconds(forward)],
    ["backward", backward && formatSeconds(backward)],
  ];
}

function inputList(data, vertex, choose) {
  const entries = vertex.inputs.slice(0, MOST_INPUTS).map((edge) => {
    const source = data.vertices[edge[0]];
    if (source.kind === "constant") return html("li", {}, source.label);
    const link = html("button", { class: "link", click: () => choose(source) }, describeVertex(source));
    return html("li", {}, link, " ", html("span", { class: "inbook-muted" }, formatShape(data.value(edge).shape)));
  });
  const rest = vertex.inputs.length - entries.length;
  return entries.length > 0 && [html("h5", {}, "Inputs"), html("ol", {}, entries), rest > 0 && `and ${rest} more`];
}

export function describeSelection(data, item, vertex, choose) {
  if (vertex === ABSENT) return [html("h4", {}, vertex.label), html("p", {}, "Here it needed no gradient, or never ran.")];
  const isBox = item.children.length > 0;
  const ops = isBox ? data.ops.slice(...data.span(item)).filter((op) => op !== ABSENT) : [vertex];
  const noGradient = data.canStep || vertex.cut ? "None." : "Not kept by backward().";
  return [
    html("h4", {}, isBox ? `${item.title} ${data.nameOf(item)}` : vertex.label),
    facts([
      isBox ? ["holds", counted(ops.length, "op")] : ["layer", vertex.layerKind && `${vertex.layer} (${vertex.layerKind})`],
      !isBox && vertex.op >= 0 && ["variable", vertex.variable],
      ["shape", vertex.outputs.map(({ shape, dtype }) => `${formatShape(shape)} ${dtype}`).join(", ")],
      ...costs(data, ops),
    ]),
    sourceLine(vertex.line),
    vertex.cut && [html("p", {}, `✂ ${CUTS[vertex.cut]}.`), vertex.cutLine?.[0] !== vertex.line?.[0] && sourceLine(vertex.cutLine)],
    vertex.outputs.slice(0, MOST_INPUTS).map((value, output, all) => {
      const which = all.length > 1 ? ` [${output}]` : "";
      return [
        distribution((isBox ? "Output" : "Value") + which, value.data, value.shape, "No longer known."),
        distribution(`Gradient${which}`, value.grad, value.shape, noGradient),
      ];
    }),
    data.noise.has(vertex.id) && html("p", {}, "Its terms cancel, so this gradient is only rounding error."),
    !isBox && inputList(data, vertex, choose),
  ];
}
