// Gradient flow: an overview of all the rows, above a list of which only the visible part is in the page.
import { choices, clamp, counted, html, mount, range, share } from "./common.js";
import { flowAxis, flowChip, flowOverview, flowViolin, percent, readCell } from "./flow_drawing.js";

const ROW_HEIGHT = 26;
const VISIBLE_ROWS = 16;
const LEVEL_NAMES = { layers: "Layers", ops: "Ops" };

class FlowView {
  constructor(model, host) {
    this.model = model;
    this.data = JSON.parse(model.get("_data"));
    const levels = Object.keys(this.data.charts).map((level) => [level, LEVEL_NAMES[level] ?? `Depth ${level}`]);
    this.levels = choices("Level of detail", Object.fromEntries(levels), (level) => share(model, "level", level));
    this.findings = html("div", { class: "flow-findings" });
    this.window = html("div", { class: "flow-window" });
    this.cursor = html("div", { class: "flow-cursor" });
    this.overview = html("div", {
      class: "flow-overview",
      pointerdown: (event) => {
        this.overview.setPointerCapture(event.pointerId);
        this.reveal(this.rowUnder(event), true);
      },
      pointermove: (event) => {
        if (event.buttons) this.reveal(this.rowUnder(event), true);
        this.point(this.rowUnder(event));
      },
      click: (event) => this.select(this.rowUnder(event)),
      pointerleave: () => this.point(null),
    });
    this.lossName = html("span");
    this.head = html("div", { class: "flow-head" });
    this.sheet = html("div", { class: "flow-sheet" });
    this.list = html(
      "div",
      {
        class: "flow-list",
        tabindex: 0,
        role: "listbox",
        "aria-label": "Gradients, from the loss back",
        style: `max-height: ${VISIBLE_ROWS * ROW_HEIGHT}px`,
        scroll: () => this.drawRows(),
        keydown: (event) => this.onKey(event),
        pointerleave: () => this.point(null),
      },
      this.sheet,
    );
    this.details = html("div", { class: "flow-details" });
    const key = (kind, text) => html("span", { class: `flow-key flow-key-${kind}` }, text);
    mount(host, "flow").append(
      html(
        "div",
        { class: "inbook-bar" },
        html("strong", {}, "Gradient flow"),
        html("span", { class: "inbook-muted" }, "|gradient|, on a log scale"),
        levels.length > 1 && this.levels,
      ),
      ...this.data.notes.map((note) => html("p", { class: "inbook-note" }, note)),
      this.findings,
      this.overview,
      html(
        "div",
        { class: "flow-legend" },
        this.lossName,
        html("div", {}, key("line", "activations: mean, middle 80%"), key("square", "weights: mean")),
        html("span", {}, "→ input"),
      ),
      this.head,
      this.list,
      this.details,
    );
  }

  showLevel() {
    const level = this.model.get("level");
    const chart = (this.chart = this.data.charts[level]);
    const members = chart.weights.map(([name, shape, cell]) => ({ name, shape, cell: readCell(cell) }));
    this.rows = chart.rows.map(([name, kind, layer, shape, senders, line, activation, weights, owned], index) => ({
      ...{ index, name, kind, layer, shape, senders, source: this.data.sources[line] },
      activation: readCell(activation),
      weights: readCell(weights),
      members: owned.map((number) => members[number]),
    }));
    this.levels.press(level);
    this.lossName.textContent = `${chart.loss} →`;
    this.findings.replaceChildren(
      ...chart.findings.map(([tone, text, row]) =>
        html("button", { "data-tone": tone, click: () => (this.reveal(row, true), this.select(row)) }, text),
      ),
    );
    this.overview.replaceChildren(this.window, ...flowOverview(this.rows, chart.scale), this.cursor);
    const column = (title) => [
      html("div", {}, html("b", {}, title), flowAxis(chart.scale)),
      html("span", { class: "inbook-muted" }, "mean"),
    ];
    const count = html("span", { class: "inbook-muted" }, counted(this.rows.length, "row"));
    this.head.replaceChildren(count, ...column("Activations"), ...column("Weights"));
    this.sheet.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.sheet.replaceChildren();
    this.list.scrollTop = 0;
    this.drawn = new Map();
    this.drawRows();
    this.showSelection();
  }

  rowUnder(event) {
    const box = this.overview.getBoundingClientRect();
    const index = Math.floor(((event.clientX - box.left) / box.width) * this.rows.length);
    return this.rows.length ? clamp(index, 0, this.rows.length - 1) : null;
  }

  drawRows() {
    const top = this.list.scrollTop / ROW_HEIGHT;
    const first = Math.max(Math.floor(top) - VISIBLE_ROWS, 0);
    const wanted = range(Math.min(3 * VISIBLE_ROWS, this.rows.length - first)).map((step) => first + step);
    for (const [index, element] of this.drawn) {
      if (wanted.includes(index)) continue;
      element.remove();
      this.drawn.delete(index);
    }
    for (const index of wanted) {
      if (!this.drawn.has(index)) this.drawn.set(index, this.sheet.appendChild(this.drawRow(this.rows[index])));
    }
    this.window.hidden = this.rows.length <= VISIBLE_ROWS;
    this.window.style.left = `${(100 * top) / this.rows.length}%`;
    this.window.style.width = `${(100 * VISIBLE_ROWS) / this.rows.length}%`;
  }

  drawRow(row) {
    const drawing = [this.chart.scale, this.data.ramp];
    return html(
      "div",
      {
        class: "flow-row",
        role: "option",
        "aria-selected": String(row.index === this.selected),
        style: `top: ${row.index * ROW_HEIGHT}px; height: ${ROW_HEIGHT}px`,
        pointerenter: () => this.point(row.index),
        click: () => this.select(row.index === this.selected ? null : row.index),
      },
      html(
        "div",
        { class: "flow-name", title: row.name },
        html("b", {}, html("bdi", {}, row.name)),
        row.kind !== row.name.split("#")[0] && html("span", {}, row.kind),
      ),
      [row.activation, row.weights].map((cell) => [flowViolin(cell, ...drawing), flowChip(cell, ...drawing)]),
    );
  }

  reveal(index, isCentred) {
    const top = index * ROW_HEIGHT;
    const room = (VISIBLE_ROWS - 1) * ROW_HEIGHT;
    this.list.scrollTop = isCentred ? top - room / 2 : clamp(this.list.scrollTop, top - room, top);
  }

  onKey(event) {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: VISIBLE_ROWS, PageUp: -VISIBLE_ROWS };
    const step = { ...steps, End: Infinity, Home: -Infinity }[event.key];
    if (event.key === "Escape") this.select(null);
    if (!step || !this.rows.length) return;
    event.preventDefault();
    this.select(clamp((this.selected ?? -1) + step, 0, this.rows.length - 1));
    this.reveal(this.selected, false);
  }

  select(index) {
    const row = this.rows[index];
    const cell = row && (row.activation.label ? row.activation : row.weights);
    // JSON has no NaN or infinity.
    const gradient = cell?.elements ? (cell.status === "broken" ? cell.label : cell.mean) : null;
    share(this.model, "selection", row ? { name: row.name, layer: row.layer, gradient, source: row.source } : null);
  }

  showSelection() {
    const name = this.model.get("selection")?.name;
    this.selected = this.rows.find((row) => row.name === name)?.index ?? null;
    this.drawn.forEach((element, index) => element.setAttribute("aria-selected", index === this.selected));
    this.point(null);
  }

  // Describes the row under the pointer, or else the selected one.
  point(index) {
    const row = this.rows[index ?? this.selected];
    this.cursor.hidden = !row;
    if (!row) {
      const hint = "Point at a row for its sources, and click for each of its weights. Drag along the chart to scroll.";
      return this.details.replaceChildren(html("p", { class: "inbook-muted" }, hint));
    }
    this.cursor.style.left = `${(100 * (row.index + 0.5)) / this.rows.length}%`;
    const cell = row.activation.label ? row.activation : row.weights;
    const facts = [row.shape, cell.elements ? `mean ${cell.label}` : cell.label];
    if (cell.zeros) facts.push(`${percent(cell.zeros, cell)} zero`);
    const edge = html("b", {}, row.senders && `${row.senders} → `, row.name);
    const members = this.rows[this.selected]?.members ?? [];
    this.details.replaceChildren(
      html("p", {}, edge, html("span", { class: "inbook-muted" }, facts.filter(Boolean).join(" · "))),
      html("p", { class: "flow-source" }, row.source),
      html("div", { class: "flow-members" }, members.map((member) => this.drawMember(member))),
    );
  }

  drawMember({ name, shape, cell }) {
    const drawing = [this.chart.scale, this.data.ramp];
    const facts = [shape, cell.zeros > 0 && `${percent(cell.zeros, cell)} zero`].filter(Boolean).join(" · ");
    const label = html("div", { class: "flow-name" }, html("b", {}, html("bdi", {}, name)), html("span", {}, facts));
    return html("div", { class: "flow-member" }, label, flowViolin(cell, ...drawing), flowChip(cell, ...drawing));
  }
}

function render({ model, el }) {
  const view = new FlowView(model, el);
  const listeners = Object.entries({
    "change:level": () => view.showLevel(),
    "change:selection": () => view.showSelection(),
  });
  listeners.forEach(([event, listener]) => model.on(event, listener));
  view.showLevel();
  return () => listeners.forEach(([event, listener]) => model.off(event, listener));
}

export default { render };
