// Paints placed frames as SVG. The sizes are those of cards.py.
import { formatNumber, formatShape, inkOn, range, sizeColor, svg } from "./common.js";
import { ABSENT, WARNINGS } from "./graph_data.js";

const [TITLE_HEIGHT, ROW_HEIGHT, FIGURE_WIDTH, NUMBER_WIDTH, INSET, TOGGLE] = [28, 20, 70, 62, 10, 16];
const MOST_CELLS = 48;
const BADGES = [
  ["broken", "!", "A NaN, or an infinite gradient"],
  ["zero", "0", "A gradient inside is zero"],
  ["cut", "✂", "Something inside is frozen, or cut off from the gradient"],
];

function roundedPath(points) {
  const toward = ([x, y], [toX, toY]) => {
    const share = Math.min(0.5, 6 / (Math.hypot(toX - x, toY - y) || 1));
    return [x + (toX - x) * share, y + (toY - y) * share];
  };
  const corners = points.slice(1, -1).map((at, i) => `L${toward(at, points[i])}Q${at} ${toward(at, points[i + 2])}`);
  return `M${points[0]}${corners.join("")}L${points.at(-1)}`;
}

function wireHead({ points, head }) {
  const [[x, y], half] = [points.at(-1), head === "stretched" ? 6 : 3.5];
  if (head === "return") return `M${points[2][0]} ${(points[2][1] + points[3][1]) / 2 - 4}l-4 8h8z`;
  return `M${x} ${y}l${-half} -7h${2 * half}z`;
}

// `look` has the data, the metric, the selected item, `found` cards, and `figure(vertex)`.
export class Painter {
  constructor(look) {
    Object.assign(this, look);
  }

  color({ size }) {
    return size === undefined ? undefined : sizeColor(size, this.data.metrics[this.metric].scale, this.data.ramp);
  }

  spanFigure([first, end]) {
    const { data, metric } = this;
    return data.metrics[metric].addsUp ? data.sum(data.ops.slice(first, end), metric) : this.figure(data.lastOp([first, end]));
  }

  cell(figure, right, y, height) {
    const fill = this.color(figure);
    const place = { x: right - FIGURE_WIDTH + 1, y: y - height / 2, width: FIGURE_WIDTH - 4, height, rx: 4 };
    return svg(
      "g",
      { class: `inbook-figure ${figure.isPartial ? "partial" : ""}` },
      svg("rect", { ...place, fill: fill ?? "transparent" }),
      svg("text", { x: right - FIGURE_WIDTH / 2 - 1, y, style: fill && `fill: ${inkOn(fill)}` }, figure.text),
    );
  }

  row(item, [kind, text, , index], y) {
    const vertex = this.data.vertexOf(item);
    if (kind === "numbers") {
      const { shape, data } = vertex.outputs[0];
      const columns = data?.elements > 1 ? shape.at(-1) : 1;
      return (data?.numbers ?? []).slice(index * columns, (index + 1) * columns).map((number, column) => {
        const x = item.width / 2 + (column - (columns - 1) / 2) * NUMBER_WIDTH;
        return svg("text", { x, y, class: data.elements > 1 ? "number" : "number alone" }, formatNumber(number, 4));
      });
    }
    const label = svg("text", { x: INSET, y, class: kind }, text);
    if (kind !== "weight" || vertex === ABSENT) return label;
    const weight = this.data.vertices[vertex.inputs[index][0]];
    return svg(
      "g",
      { "data-vertex": weight.id },
      label,
      svg("text", { x: item.width - FIGURE_WIDTH - 6, y, class: "detail" }, formatShape(weight.outputs[0].shape)),
      this.cell(this.figure(weight), item.width, y, ROW_HEIGHT - 2),
    );
  }

  // A cell for each repeat, or for each few. It is also the slider that picks one.
  strip(loop, width, isOpen) {
    const [first] = this.data.span(loop);
    const [cells, y] = [Math.min(loop.count, MOST_CELLS), TITLE_HEIGHT + 2];
    const startOf = (cell) => first + Math.floor((cell * loop.count) / cells) * loop.stride;
    const knob = INSET + (width * (loop.repeat + 0.5)) / loop.count;
    const half = Math.max(width / loop.count / 2, 3);
    return svg(
      "g",
      { class: "inbook-strip" },
      svg("rect", { x: INSET, y: y - 3, width, height: 18, fill: "transparent" }),
      range(cells).map((cell) => {
        const isBroken = this.data.warningsIn([startOf(cell), startOf(cell + 1)]) & WARNINGS.broken;
        const fill = this.color(isBroken ? { size: NaN } : this.spanFigure([startOf(cell), startOf(cell) + loop.stride]));
        const place = { x: INSET + (cell * width) / cells, y, width: width / cells - 1, height: 11 };
        return svg("rect", { ...place, style: `fill: ${fill ?? "var(--rule)"}` });
      }),
      isOpen && svg("rect", { class: "knob", x: knob - half - 1, y: y - 1.5, width: 2 * half + 1, height: 14, rx: 2 }),
    );
  }

  badges(item) {
    const { data } = this;
    const own = data.warnings[data.vertexOf(item).id] & WARNINGS.broken;
    const flags = item.children.length ? data.warningsIn(data.span(item)) : own;
    return BADGES.filter(([name]) => flags & WARNINGS[name]).map(([name, mark, meaning], place) =>
      svg(
        "g",
        { class: `inbook-badge ${name}`, transform: `translate(${item.width - 1 - 18 * place} -3)` },
        svg("title", {}, meaning),
        svg("circle", { r: 8 }),
        svg("text", {}, mark),
      ),
    );
  }

  card({ item, isClosed, x, y, width }) {
    const { data } = this;
    const [isBox, middle] = [item.children.length > 0, TITLE_HEIGHT / 2];
    const shape = { width, height: item.height, rx: item.kind === "leaf" && !item.rows.length ? 13 : 7 };
    const name = (isClosed && item.closedName) || data.nameOf(item) || (item.kind === "loop" && !isClosed ? `no. ${item.repeat + 1}` : "");
    const states = [item === this.selected && "selected", this.found.has(item) && "found", isBox && "box"];
    if (data.vertexOf(item) === ABSENT) states.push("absent");
    return svg(
      "g",
      {
        class: ["inbook-card", ...states.filter(Boolean)].join(" "),
        transform: `translate(${x} ${y})`,
        "data-item": item.id,
        "aria-expanded": isBox ? String(!isClosed) : null,
      },
      isBox && isClosed && svg("rect", { ...shape, x: 3, y: 3, class: "face" }),
      svg("rect", { ...shape, class: "face" }),
      isBox && svg("path", { class: "toggle", d: isClosed ? "M12 10l4 4l-4 4" : "M10 12l4 4l4 -4" }),
      svg(
        "text",
        { x: INSET + (isBox ? TOGGLE : 0), y: middle },
        svg("tspan", { class: "title" }, item.title),
        svg("tspan", { class: "name", dx: 7 }, name),
      ),
      this.cell(isBox ? this.spanFigure(data.span(item, !isClosed)) : this.figure(data.vertexOf(item)), width, middle, 22),
      item.rows.map((row, place) => this.row(item, row, TITLE_HEIGHT + ROW_HEIGHT * (place + 0.5) - 2)),
      item.kind === "loop" && this.strip(item, width - 2 * INSET, !isClosed),
      isClosed && this.badges(item),
    );
  }

  isLit({ user, maker }) {
    return Boolean(this.selected) && (user === this.selected || (!this.isStepping && maker === this.selected));
  }

  wire(wire) {
    return svg(
      "g",
      { class: `inbook-wire ${wire.head} ${wire.isTracked ? "" : "untracked"} ${this.isLit(wire) ? "lit" : ""}` },
      svg("path", { d: roundedPath(wire.points) }),
      wire.head && svg("path", { class: "head", d: wireHead(wire) }),
    );
  }

  // In a loop, a shape may change from one repeat to the next.
  label({ x, y, item, output: [op, output, text] }) {
    if (!text) return null;
    const maker = op < 0 ? ABSENT : this.data.ops[op + this.data.shift(item)];
    if (maker !== ABSENT) text = text.replace(/^\S+/, formatShape(maker.outputs[output].shape));
    const width = 6.6 * text.length + 8;
    return svg(
      "g",
      { class: "inbook-shape" },
      svg("rect", { x: x - width / 2, y: y - 7, width, height: 14, rx: 7 }),
      svg("text", { x, y }, text),
    );
  }

  // In layers, so that wires pass under the titles of open boxes.
  paint(placed) {
    const boxes = placed.filter((frame) => !frame.isClosed);
    const within = (draw) => boxes.map((box) => svg("g", { transform: `translate(${box.x} ${box.y})` }, draw(box)));
    return [
      boxes.slice(1).map(({ x, y, width, height }) => svg("rect", { class: "inbook-room", x, y, width, height, rx: 7 })),
      within((box) => box.wires.toSorted((a, b) => this.isLit(a) - this.isLit(b)).map((wire) => this.wire(wire))),
      placed.slice(1).map((frame) => this.card(frame)),
      within((box) => box.labels.map((label) => this.label(label))),
    ].flat();
  }
}
