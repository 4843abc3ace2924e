// The graph view: what is open and selected, and the controls that change that.
import { Camera } from "./camera.js";
import { choices, clamp, formatShape, html, mount, rampLegend, share, svg } from "./common.js";
import { WARNINGS } from "./graph_data.js";
import { describeSelection } from "./graph_details.js";
import { Painter } from "./graph_drawing.js";
import { READABLE, bestFrame, placeFrames } from "./graph_geometry.js";
import { Stepper } from "./graph_steps.js";

const [TALLEST, TALL_ENOUGH_FOR_DETAILS] = [650, 470];
const METRICS = { gradient: "Gradient", activation: "Activation", time: "Time", memory: "Memory" };

// `model` holds `_opened`, `color_by` and `selection`.
export class GraphView {
  selected = null; // an item
  selectedWeight = null; // a vertex that its card only lists
  matches = [];
  match = -1;
  width = 0; // unknown until the host has put the view on the page

  constructor(model, host, data) {
    Object.assign(this, { model, data });
    this.opened = new Set(model.get("_opened"));
    this.stepper = new Stepper(this.data, (op) => this.goTo(op));
    this.drawing = svg("g", { class: "inbook-drawing" });
    const listeners = { click: (event) => this.click(event), keydown: (event) => this.key(event) };
    this.viewport = html("div", { class: "inbook-viewport", tabindex: 0, ...listeners }, svg("svg", {}, this.drawing));
    this.viewport.addEventListener("pointerdown", (event) => this.scrub(event));
    this.camera = new Camera(this.viewport, this.drawing);
    this.details = html("aside", { class: "inbook-details", hidden: true });
    this.element = mount(host, "graph");
    this.element.append(
      this.header(),
      ...this.data.notes.map((note) => html("p", { class: "inbook-note" }, note)),
      html("div", { class: "inbook-stage" }, this.viewport, this.details),
      this.stepper.bar,
      this.footer(),
    );
    this.onColor = () => this.recolor();
    model.on("change:color_by", this.onColor);
    this.recolor();
    this.watcher = new ResizeObserver(() => requestAnimationFrame(() => this.resize()));
    this.watcher.observe(host);
  }

  close() {
    this.watcher.disconnect();
    this.model.off("change:color_by", this.onColor);
  }

  // Shows other figures, and leaves the camera, the open boxes and the selection as they are.
  refill(figures, buffer) {
    this.data.fill(figures, buffer);
    if (this.selected) this.tell();
    this.recolor();
  }

  header() {
    const button = (title, click, text) => html("button", { title, click }, text);
    this.query = html("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
    this.query.addEventListener("input", () => this.search());
    this.query.addEventListener("keydown", (event) => event.key === "Enter" && this.nextMatch(event.shiftKey ? -1 : 1));
    this.tally = html("span", { class: "inbook-muted inbook-tally" });
    this.stepButton = button("Step through backward, one op at a time", () => this.toggleSteps(), "Step backward");
    this.stepButton.disabled = !this.data.canStep || !this.stepper.ops.length;
    const zoom = html(
      "div",
      { class: "inbook-buttons" },
      button("Zoom out (-)", () => this.camera.zoom(0.8), "−"),
      button("Zoom in (+)", () => this.camera.zoom(1.25), "+"),
      button("Fit the whole graph (0)", () => this.camera.fit(), "Fit"),
    );
    return html("div", { class: "inbook-bar" }, html("strong", {}, this.data.title), this.tally, this.query, this.stepButton, zoom);
  }

  footer() {
    this.metricButtons = choices("Colour by", METRICS, (metric) => share(this.model, "color_by", metric));
    this.legend = html("div", { class: "inbook-legend" });
    return html("div", { class: "inbook-bar" }, this.metricButtons, this.legend);
  }

  recolor() {
    const metric = this.model.get("color_by");
    const { title, ticks } = this.data.metrics[metric];
    const flags = this.data.warningsIn([0, this.data.ops.length]);
    const finder = (kind, word, text) =>
      flags & WARNINGS[kind] && html("button", { class: `inbook-find ${kind}`, click: () => this.find(word) }, text);
    const finders = [finder("broken", "nan", "Find NaN or inf"), finder("zero", "zero", "Find zero gradients")].filter(Boolean);
    this.metricButtons.press(metric);
    this.legend.replaceChildren(html("span", { class: "inbook-muted" }, title), rampLegend(this.data.ramp, ticks), ...finders);
    this.draw();
  }

  // Layout

  arrange() {
    this.placed = placeFrames(bestFrame(this.data.root, this.opened, this.element.clientWidth, TALLEST));
    const { width, height } = this.placed[0];
    this.camera.size = { width, height };
    const scale = clamp(this.element.clientWidth / width, READABLE, 1.15);
    const least = this.details.hidden ? 120 : TALL_ENOUGH_FOR_DETAILS;
    this.element.style.setProperty("--height", `${clamp(Math.ceil(height * scale), least, TALLEST)}px`);
  }

  resize() {
    if (this.element.clientWidth === this.width || !this.element.clientWidth) return;
    this.width = this.element.clientWidth;
    this.start();
  }

  // The boxes that start open were chosen for a wide screen.
  start() {
    const isFirst = !this.placed;
    const fewest = this.data.root.children.length <= 3 ? 1 : 0;
    this.arrange();
    while (isFirst && this.opened.size > fewest && this.camera.fittingScale < READABLE) {
      this.opened.delete([...this.opened].at(-1));
      this.arrange();
    }
    this.camera.fit(READABLE);
    const selected = this.frame(this.selected);
    if (selected && this.camera.fittingScale < READABLE) this.camera.reveal(selected);
    this.draw();
  }

  frame(item) {
    return this.placed.find((frame) => frame.item === item);
  }

  // Shows the whole drawing if that is readable, and otherwise keeps `item` where it was.
  rearrange(item) {
    const { camera } = this;
    const before = this.frame(item);
    this.arrange();
    const after = this.frame(item);
    if (camera.fittingScale >= READABLE && camera.scale <= 1.15) {
      camera.fit();
    } else if (after) {
      const moved = (way) => camera[way] + (before ? (before[way] - after[way]) * camera.scale : 0);
      camera.moveTo(moved("x"), moved("y"));
      camera.settle();
      camera.reveal(after);
    }
    if (String([...this.opened]) !== String(this.model.get("_opened"))) share(this.model, "_opened", [...this.opened]);
    this.draw();
  }

  draw() {
    if (!this.placed) return;
    const { data, stepper, selected } = this;
    const metric = this.model.get("color_by");
    const isStepping = stepper.isOn && metric === "gradient";
    const figure = (vertex) => (isStepping ? stepper.figure(vertex) : data.figure(vertex, metric));
    const ids = new Set(this.matches.map((vertex) => vertex.id));
    const holdsMatch = (item) =>
      item.kind === "leaf" ? ids.has(item.vertex) : data.ops.slice(...data.span(item)).some((op) => ids.has(op.id));
    const found = new Set(ids.size ? this.placed.filter((f) => f.isClosed && holdsMatch(f.item)).map((f) => f.item) : []);
    this.drawing.replaceChildren(...new Painter({ data, metric, figure, selected, found, isStepping }).paint(this.placed));
  }

  toggle(box) {
    if (!this.opened.delete(box.id)) this.opened.add(box.id);
    for (let item = this.selected?.parent; item; item = item.parent) if (item === box) return this.select(box);
    this.rearrange(box);
  }

  // Selection

  select(item, weight = null) {
    const anchor = item ?? this.selected;
    Object.assign(this, { selected: item, selectedWeight: weight });
    this.tell();
    this.rearrange(anchor);
  }

  tell() {
    const { data, selected } = this;
    this.details.hidden = !selected || this.stepper.isOn;
    if (!selected) return share(this.model, "selection", null);
    const vertex = this.selectedWeight ?? data.vertexOf(selected);
    const close = html("button", { class: "close", title: "Close (Esc)", click: () => this.select(null) }, "×");
    this.details.replaceChildren(html("div", {}, close, describeSelection(data, selected, vertex, (to) => this.goTo(to))));
    const isBox = selected.children.length > 0;
    const depth = selected.path ? selected.path.split(".").length : 0;
    share(this.model, "selection", {
      name: isBox ? selected.title : vertex.label,
      layer: isBox ? vertex.layer.split(".").slice(0, depth).join(".") : vertex.layer,
      shape: vertex.outputs[0].shape,
      source: vertex.line?.slice(0, 2).join(": ") ?? "",
    });
  }

  goTo(vertex) {
    const card = this.data.turnTo(vertex);
    for (let box = card.parent; box.parent; box = box.parent) this.opened.add(box.id);
    this.select(card, this.data.vertexOf(card) === vertex ? null : vertex);
  }

  search() {
    this.matches = this.data.search(this.query.value);
    this.match = -1;
    this.tally.textContent = this.query.value.trim() && `${this.matches.length.toLocaleString("en")} found`;
    this.draw();
  }

  nextMatch(by) {
    const count = this.matches.length;
    if (!count) return;
    this.match = (Math.max(this.match + by, -1) + count) % count;
    this.tally.textContent = `${this.match + 1} of ${count.toLocaleString("en")}`;
    this.goTo(this.matches[this.match]);
  }

  // A fault shows first where the forward pass made a NaN, or else where backward met it.
  find(word) {
    if (this.query.value === word) return this.nextMatch(this.findingWay);
    this.query.value = word;
    this.search();
    const forward = this.matches.findIndex((op) => op.outputs[0].data?.nans);
    this.findingWay = word === "nan" && forward >= 0 ? 1 : -1;
    this.match = this.findingWay > 0 ? forward - 1 : this.matches.length;
    this.nextMatch(this.findingWay);
  }

  toggleSteps() {
    const isOn = !this.stepper.isOn;
    this.stepper.bar.hidden = !isOn;
    this.stepButton.setAttribute("aria-pressed", isOn);
    if (!isOn) return this.select(null);
    share(this.model, "color_by", "gradient");
    this.stepper.move(0);
  }

  turn(loop, repeat) {
    loop.repeat = clamp(repeat, 0, loop.count - 1);
    this.selectedWeight = null;
    if (this.selected) this.tell();
    this.draw();
  }

  // Input

  itemAt(event) {
    return this.data.items[event.target.closest("[data-item]")?.dataset.item];
  }

  scrub(down) {
    const [strip, loop] = [down.target.closest(".inbook-strip"), this.itemAt(down)];
    if (!strip || !this.opened.has(loop.id)) return;
    down.stopImmediatePropagation();
    const [{ x, width }, listening] = [strip.firstChild.getBoundingClientRect(), new AbortController()];
    const follow = (event) => this.turn(loop, Math.floor(((event.clientX - x) / width) * loop.count));
    this.viewport.setPointerCapture(down.pointerId);
    this.viewport.addEventListener("pointermove", follow, listening);
    this.viewport.addEventListener("lostpointercapture", () => listening.abort(), listening);
    follow(down);
  }

  click(event) {
    const [item, row] = [this.itemAt(event), event.target.closest("[data-vertex]")];
    if (!item) return;
    if (item.children.length && !event.target.closest(".inbook-figure")) return this.toggle(item);
    const weight = row && this.data.vertices[row.dataset.vertex];
    this.select(item === this.selected && weight === this.selectedWeight ? null : item, weight);
  }

  key(event) {
    const { camera, selected, stepper } = this;
    const shown = this.placed.slice(1).map((frame) => frame.item);
    const walk = (by) => this.select(shown[clamp(shown.indexOf(selected) + by, 0, shown.length - 1)]);
    const pan = (x, y) => camera.moveTo(camera.x + x, camera.y + y);
    const isOpen = this.opened.has(selected?.id);
    let loop = selected ?? shown.find((item) => item.kind === "loop");
    while (loop && loop.kind !== "loop") loop = loop.parent;
    const step = (by) => (stepper.isOn ? stepper.move(by) : this.stepButton.click());
    const actions = {
      ArrowDown: () => (event.shiftKey ? pan(0, -60) : walk(1)),
      ArrowUp: () => (event.shiftKey ? pan(0, 60) : walk(-1)),
      ArrowRight: () => (event.shiftKey ? pan(-60, 0) : selected?.children.length && !isOpen ? this.toggle(selected) : walk(1)),
      ArrowLeft: () => (event.shiftKey ? pan(60, 0) : isOpen ? this.toggle(selected) : selected?.parent.parent && this.select(selected.parent)),
      Enter: () => selected?.children.length && this.toggle(selected),
      Escape: () => this.select(null),
      "+": () => camera.zoom(1.25),
      "=": () => camera.zoom(1.25),
      "-": () => camera.zoom(0.8),
      0: () => camera.fit(),
      "/": () => this.query.focus(),
      "[": () => loop && this.turn(loop, loop.repeat - 1),
      "]": () => loop && this.turn(loop, loop.repeat + 1),
      ",": () => step(-1),
      ".": () => step(1),
    };
    const runsCell = event.key === "Enter" && event.shiftKey;
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey || runsCell) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  }
}
