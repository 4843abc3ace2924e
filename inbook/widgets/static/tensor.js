// The tensor view: its controls, and a panel each for the value and the gradient.
import { choices, clamp, formatShape, html, mount, rampLegend, range, share, svg } from "./common.js";
import { drawHistogram, drawLine } from "./tensor_charts.js";
import { formatElement, ROLES, stateKey, TensorFrame, unpackTensor, visibleSpans } from "./tensor_data.js";
import { drawPlane } from "./tensor_plane.js";

const MODES = { heatmap: "Heat map", grid: "Grid", images: "Images", line: "Line", histogram: "Histogram" };
const STATE_TRAITS = ["mode", "axes", "position", "zoom"];
const PATIENCE_MS = 600;
const NARROWEST_PANEL = 300;

class TensorView {
  panels = [];

  constructor(model, host) {
    this.model = model;
    this.data = unpackTensor(model);
    this.element = mount(host, "tensor");
    this.title = html("strong");
    this.modes = choices("Mode", MODES, (mode) => this.change({ mode }));
    this.zoomButtons = [
      html("button", { "aria-label": "Zoom out", click: () => this.zoomBy(2) }, "−"),
      html("button", { "aria-label": "Zoom in", click: () => this.zoomBy(0.5) }, "+"),
      html("button", { click: () => this.fit() }, "Fit"),
    ];
    this.note = html("p", { class: "inbook-note", role: "status", hidden: "" });
    this.stage = html("div", { class: "inbook-tensor-stage", tabindex: 0, keydown: (event) => this.onKey(event) });
    this.readout = html("span", { class: "inbook-tensor-readout" });
    this.remark = html("span", { class: "inbook-muted" });
    this.roles = html("div", { class: "inbook-bar inbook-tensor-roles" }, ROLES.map((role) => this.roleMenu(role)));
    this.roles.append(html("div", { class: "inbook-buttons" }, this.zoomButtons));
    this.sliders = this.data.shape.map((_, axis) => this.slider(axis));
    this.element.append(
      html("div", { class: "inbook-bar" }, this.title, this.modes),
      this.roles,
      html("div", { class: "inbook-tensor-sliders" }, this.sliders),
      this.stage,
      this.note,
      html("div", { class: "inbook-bar inbook-tensor-foot" }, this.readout, this.remark),
    );
  }

  get state() {
    return Object.fromEntries(STATE_TRAITS.map((name) => [name, this.model.get(name)]));
  }

  change(traits) {
    for (const [name, value] of Object.entries(traits)) this.model.set(name, value);
    this.model.save_changes();
  }

  // Giving a role an axis that another has swaps the two.
  roleMenu(role) {
    const options = this.data.shape.map((size, axis) => html("option", { value: axis }, `dim ${axis} (${size})`));
    const choose = ({ target }) => {
      const [axes, axis] = [{ ...this.state.axes }, target.value === "" ? null : Number(target.value)];
      for (const other of ROLES) if (axis !== null && axes[other] === axis) axes[other] = axes[role];
      this.change({ axes: { ...axes, [role]: axis }, zoom: null });
    };
    const menu = html("select", { "aria-label": role, change: choose }, html("option", { value: "" }, "none"), options);
    return html("label", {}, html("span", { class: "inbook-muted" }, role), menu);
  }

  slider(axis) {
    const input = ({ target }) => {
      if (target.value === "") return;
      const index = clamp(Math.round(Number(target.value)), 0, Number(target.max));
      this.change({ position: this.state.position.with(axis, index) });
    };
    return html(
      "div",
      {},
      html("span", { class: "inbook-muted" }, `dim ${axis}`),
      html("input", { type: "range", min: 0, "aria-label": `dim ${axis}`, input }),
      html("input", { type: "number", min: 0, "aria-label": `index on dim ${axis}`, change: input }),
      html("span", { class: "inbook-muted" }),
    );
  }

  updateControls() {
    const { state, data } = this;
    const spans = visibleSpans(data.shape, state);
    const isBare = state.mode === "histogram" || data.shape.includes(0) || data.shape.every((size) => size === 1);
    const kind = html("span", { class: data.name && "inbook-muted" }, `${formatShape(data.shape)} ${data.dtype}`);
    this.title.replaceChildren(data.name, " ", kind);
    this.modes.press(state.mode);
    this.roles.hidden = isBare;
    this.roles.querySelectorAll("select").forEach((menu, role) => {
      menu.value = state.axes[ROLES[role]] ?? "";
      menu.parentElement.hidden = role < ({ heatmap: 2, line: 3 }[state.mode] ?? 0);
    });
    const [out, closer, fit] = this.zoomButtons;
    out.disabled = fit.disabled = !state.zoom;
    closer.disabled = spans[2].extent * spans[3].extent <= 1;
    this.sliders.forEach((slider, axis) => {
      const size = data.shape[axis];
      const { start = state.position[axis], extent = 1 } = spans.find((span) => span.axis === axis) ?? {};
      slider.hidden = isBare || extent >= size;
      for (const input of slider.querySelectorAll("input")) Object.assign(input, { max: size - extent, value: start });
      slider.children[2].style.width = `${String(size).length + 6}ch`;
      slider.lastChild.textContent = `${extent > 1 ? `to ${start + extent - 1} ` : ""}of ${size}`;
    });
  }

  // `windows` holds a start and an extent for the rows, and for the columns.
  zoomTo(windows) {
    const position = [...this.state.position];
    const spans = visibleSpans(this.data.shape, this.state).slice(2);
    const zoom = spans.map(({ axis, size }, side) => {
      const extent = clamp(Math.round(windows[side][1]), 1, size);
      if (axis !== null) position[axis] = clamp(Math.round(windows[side][0]), 0, size - extent);
      return extent;
    });
    const isAll = spans.every(({ size }, side) => zoom[side] === size);
    if (this.state.mode === "line") zoom[0] = this.state.zoom?.[0] ?? this.data.shape[this.state.axes.rows] ?? 1;
    this.change({ position, zoom: isAll ? null : zoom });
  }

  fit() {
    this.zoomTo([0, 1].map(() => [0, Infinity]));
  }

  // Zooms around the selected element, if it is in sight. The longer side shrinks first.
  zoomBy(factor) {
    const selected = this.model.get("selection")?.index;
    const spans = visibleSpans(this.data.shape, this.state).slice(2);
    const longest = Math.max(spans[0].extent, spans[1].extent) * factor;
    const windows = spans.map(({ axis, start, extent }) => {
      const at = selected?.[axis];
      const centre = at >= start && at < start + extent ? at + 0.5 : start + extent / 2;
      const next = factor > 1 ? extent * factor : Math.min(extent, Math.ceil(longest));
      return [centre - next / 2, next];
    });
    this.zoomTo(windows);
  }

  // Selects an element, and moves as little as it takes to bring it into sight.
  goTo(index) {
    const position = [...index];
    for (const { axis, start, extent } of visibleSpans(this.data.shape, this.state)) {
      if (axis !== null) position[axis] = clamp(start, index[axis] - extent + 1, index[axis]);
    }
    this.change({ position, selection: { index } });
  }

  findBroken(index) {
    if (this.state.mode === "histogram") this.change({ mode: "heatmap" });
    this.goTo(index);
    const spans = visibleSpans(this.data.shape, this.state).slice(2);
    if (spans.some((span) => span.extent > 128)) this.zoomTo(spans.map(({ axis }) => [(index[axis] ?? 0) - 8, 16]));
  }

  onKey(event) {
    const step = (role, by) => () => {
      const { axis, size } = this.frame.spans[role];
      const index = this.model.get("selection")?.index ?? this.frame.corner;
      this.goTo(axis === null ? index : index.with(axis, clamp(index[axis] + by, 0, size - 1)));
    };
    const actions = {
      ArrowUp: step(2, -1),
      ArrowDown: step(2, 1),
      ArrowLeft: step(3, -1),
      ArrowRight: step(3, 1),
      "+": () => this.zoomBy(0.5),
      "=": () => this.zoomBy(0.5),
      "-": () => this.zoomBy(2),
      0: () => this.fit(),
      Escape: () => share(this.model, "selection", null),
    };
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || this.roles.hidden) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  }

  describe(cell) {
    const { frame, data } = this;
    const colors = frame.state.mode === "images" ? frame.spans[1] : { count: 1 };
    const index = frame.index(cell);
    const isThinned = frame.spans.some((span) => span.step > 1);
    const readings = data.layers.map((layer) => {
      const places = range(colors.count).map((channel) => frame.place(colors.count > 1 ? cell.with(1, channel) : cell));
      const texts = places.map((place) => {
        const text = formatElement(layer.values[place], data.dtype, data.dtype === "float64" ? 12 : 6);
        return isThinned && !Number.isFinite(Number(layer.values[place])) ? `${text} near here` : text;
      });
      return `${data.layers.length > 1 ? `${layer.label} ` : ""}${texts.join(", ")}`;
    });
    return `[${(colors.count > 1 ? index.with(colors.axis, ":") : index).join(", ")}]  ${readings.join("   ")}`;
  }

  // Outlines the cells from one corner to another in every panel. With none, it outlines the selection.
  point(from, to = from) {
    const selected = this.model.get("selection")?.index;
    if (!from && selected && this.panels[0]?.boxOf) from = to = this.frame.cell(selected);
    const hint = this.roles.hidden ? "" : "Point to read, click to select, drag to zoom";
    this.readout.textContent = from ? this.describe(to) : hint;
    this.readout.classList.toggle("inbook-muted", !from);
    for (const { cursor, boxOf } of this.panels) {
      if (!from) {
        cursor.removeAttribute("d");
        continue;
      }
      const [[x0, y0, wide, tall], [x1, y1]] = [boxOf(from), boxOf(to)];
      const [width, height] = [Math.abs(x1 - x0) + wide + 2, Math.abs(y1 - y0) + tall + 2];
      cursor.setAttribute("d", `M${Math.min(x0, x1) - 1},${Math.min(y0, y1) - 1}h${width}v${height}h${-width}z`);
    }
  }

  listen(surface, cellAt) {
    let drag = null;
    const under = (event) => {
      const { left, top } = surface.getBoundingClientRect();
      return cellAt(event.clientX - left, event.clientY - top, drag?.cell);
    };
    surface.addEventListener("pointerdown", (event) => {
      const cell = event.button === 0 && under(event);
      if (!cell) return;
      drag = { cell, x: event.clientX, y: event.clientY };
      surface.setPointerCapture(event.pointerId);
    });
    surface.addEventListener("pointermove", (event) => this.point(drag?.cell ?? under(event), under(event)));
    surface.addEventListener("pointercancel", () => (drag = null));
    surface.addEventListener("pointerup", (event) => {
      if (!drag) return;
      const [from, to, distance] = [drag.cell, under(event), Math.hypot(event.clientX - drag.x, event.clientY - drag.y)];
      drag = null;
      if (distance < 5) return share(this.model, "selection", { index: this.frame.index(from) });
      const windows = [2, 3].map((role) => {
        const { start, step } = this.frame.spans[role];
        return [start + Math.min(from[role], to[role]) * step, (Math.abs(to[role] - from[role]) + 1) * step];
      });
      this.zoomTo(windows);
    });
  }

  panel(layer, room) {
    const { frame, data } = this;
    const { mode } = frame.state;
    const drawing =
      mode === "histogram" ? drawHistogram(layer, room, (text) => (this.readout.textContent = text))
      : mode === "line" ? drawLine(frame, layer, room)
      : drawPlane(frame, layer, data.dtype, room);
    const cursor = svg("path", { class: "inbook-tensor-cursor" });
    const overlay = svg("svg", { width: room, height: drawing.height }, drawing.shapes, cursor);
    const surface = html("div", { class: "inbook-tensor-surface", pointerleave: () => this.point() }, drawing.canvases, overlay);
    if (drawing.cellAt) this.listen(surface, drawing.cellAt);
    this.panels.push({ cursor, boxOf: drawing.boxOf });
    const faults = layer.faults.map((text, place) => {
      const attributes = { class: `inbook-tensor-fault inbook-tensor-fault-${text.slice(-3).toLowerCase()}` };
      if (place || !layer.firstBroken) return html("span", attributes, text);
      return html("button", { ...attributes, title: "Go to the first", click: () => this.findBroken(layer.firstBroken) }, text);
    });
    const { ramp, ticks } = mode === "images" ? layer.imageScale : layer.scale;
    const label = data.layers.length > 1 && html("b", {}, layer.label);
    const legend = drawing.canvases && rampLegend(ramp, ticks);
    if (legend) legend.style.marginLeft = `${drawing.left}px`;
    return html(
      "section",
      {},
      html("header", {}, label, html("span", { class: "inbook-muted" }, layer.figures), faults),
      html("div", {}, surface, legend),
    );
  }

  remarks() {
    const { data, frame } = this;
    if (!data.part) return "";
    if (frame.state.mode === "histogram") return `Counts are of a sample of ${data.sampled.toLocaleString("en")}.`;
    const steps = frame.spans.filter((span) => span.count > 1).slice(-2).map((span) => span.step);
    const thinning = steps.some((step) => step > 1) ? `A cell stands for ${steps.join("×")} elements. ` : "";
    return `${thinning}Moving and zooming need the kernel.`;
  }

  warn(text) {
    this.note.textContent = text;
    this.note.hidden = !text;
  }

  drawPanels() {
    const { data } = this;
    const width = this.stage.clientWidth - 28;
    const across = width >= NARROWEST_PANEL * data.layers.length ? data.layers.length : 1;
    const room = Math.max(160, Math.floor((width - 14 * (across - 1)) / across));
    this.panels = [];
    this.stage.style.gridTemplateColumns = `repeat(${across}, ${room}px)`;
    this.stage.replaceChildren(...data.layers.map((layer) => this.panel(layer, room)));
  }

  draw() {
    const { data, state } = this;
    this.updateControls();
    if (data.shape.includes(0)) return this.stage.replaceChildren("This tensor has no elements.");
    const isSaved = this.model.get("_is_saved");
    const isBehind = data.part && stateKey(data.part.state) !== stateKey(state);
    const key = `${stateKey(data.part?.state ?? state)} ${this.stage.clientWidth}`;
    if (key !== this.drawn?.key || data !== this.drawn.data) {
      this.drawn = { key, data };
      this.frame = new TensorFrame(data, state);
      this.drawPanels();
    }
    this.point();
    this.remark.textContent = this.remarks();

    clearTimeout(this.waiting);
    this.stage.classList.toggle("inbook-tensor-behind", Boolean(isBehind));
    if (isBehind && isSaved) {
      this.warn("This tensor was too large to save whole. Showing another part needs a running kernel.");
    } else if (isBehind) {
      const text = "Waiting for the kernel, which holds the rest of this tensor. It is busy, or not running.";
      this.waiting = setTimeout(() => this.warn(text), PATIENCE_MS);
    } else if (!data.layers.every((layer) => layer.isComplete)) {
      this.warn("The elements between those drawn have not been read yet, so a NaN or a spike may be missing.");
    } else {
      this.warn(data.wasWritten ? "The tensor was changed in place, so this is a new snapshot." : "");
    }
    if (data.mayScan && this.scannedTake !== data.take && data.layers.some((layer) => layer.isSampled)) {
      this.scannedTake = data.take;
      this.model.send("scan");
    }
  }
}

function render({ model, el }) {
  const view = new TensorView(model, el);
  let request = 0;
  // Several traits change together, and are drawn once.
  const redraw = () => {
    request ||= requestAnimationFrame(() => {
      request = 0;
      if (view.element.clientWidth) view.draw();
    });
  };
  const reload = () => {
    view.data = unpackTensor(model);
    redraw();
  };
  const listeners = [...STATE_TRAITS, "selection"].map((name) => [`change:${name}`, redraw]);
  listeners.push(["change:_data", reload]);
  for (const [event, listener] of listeners) model.on(event, listener);
  const watcher = new ResizeObserver(redraw);
  watcher.observe(el);
  return () => {
    watcher.disconnect();
    cancelAnimationFrame(request);
    clearTimeout(view.waiting);
    for (const [event, listener] of listeners) model.off(event, listener);
  };
}

export default { render };
