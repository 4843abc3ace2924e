// Paints a Scene (see scene.py). Everything runs in the browser, so it works while the kernel is busy.
// Names and source lines are users' text: they enter the page only as text nodes.

const MAX_HEIGHT = 680;
const MIN_HEIGHT = 150;
const SMALLEST_OPENING_FIT = 0.7;
const READABLE_ZOOM = 0.85;
const LARGEST_FIT = 1.3;
const LARGEST_ZOOM = 4;
const ZOOM_STEP = 1.3;
const HEADROOM = 80;
const DRAG_THRESHOLD = 4;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function painted(element, paint) {
  for (const name of ["fill", "ink", "outline"]) {
    if (paint[name]) element.style.setProperty(`--box-${name}`, paint[name]);
  }
  element.classList.toggle("inbook-dashed", paint.dashed);
  element.classList.toggle("inbook-outlined", Boolean(paint.outline));
  return element;
}

function drawText({ text, x, y, size, anchor, bold }) {
  const style = { "font-size": size, "font-weight": bold ? 600 : 400, "text-anchor": anchor };
  return svg("text", { x, y, dy: "0.35em", ...style }, text);
}

function drawBox({ x, y, width, height, radius, paint, texts }) {
  const frame = svg("rect", { width, height, rx: radius });
  const attributes = { class: "inbook-box", transform: `translate(${x} ${y})` };
  return painted(svg("g", attributes, frame, ...texts.map(drawText)), paint);
}

function drawWire({ curve: [start, ...rest], arrow }) {
  const line = svg("path", { d: `M ${start} C ${rest.join(" ")}` });
  return svg("g", { class: "inbook-wire" }, line, svg("polygon", { points: arrow.join(" ") }));
}

function drawLegend({ title, ramp, ticks, swatches }) {
  const legend = html("div", { class: "inbook-legend" }, html("span", {}, title));
  if (ramp.length) {
    const marks = ticks.map((tick) => html("span", {}, tick));
    const bar = html("div", { class: "inbook-ramp" }, ...marks);
    bar.style.backgroundImage = `linear-gradient(to right, ${ramp})`;
    legend.append(bar);
  }
  for (const [name, paint] of swatches) {
    legend.append(html("span", {}, painted(html("i", { class: "inbook-swatch" }), paint), name));
  }
  return legend;
}

/** Pans and zooms `drawing` inside `stage`. A plain turn of the wheel is left to the notebook. */
class Camera {
  x = 0;
  y = 0;
  zoom = 1;
  moved = false;

  constructor(stage, drawing, scene, onMove) {
    Object.assign(this, { stage, drawing, scene, onMove });
    stage.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    stage.addEventListener("pointerdown", (event) => this.onPress(event));
    stage.addEventListener("pointermove", (event) => this.onDrag(event));
  }

  get fittingZoom() {
    return Math.min(LARGEST_FIT, this.stage.clientWidth / this.scene.width, MAX_HEIGHT / this.scene.height);
  }

  /** Opens on the whole graph if its text can then be read, and otherwise on its start. */
  resize() {
    if (!this.stage.clientWidth) return;
    const zoom = this.fittingZoom < SMALLEST_OPENING_FIT ? READABLE_ZOOM : this.fittingZoom;
    this.stage.style.height = `${clamp(this.scene.height * zoom, MIN_HEIGHT, MAX_HEIGHT)}px`;
    if (this.moved) return this.pan(0, 0);
    const first = this.scene.boxes[0];
    this.show(this.stage.clientWidth / 2 - first.x * zoom, HEADROOM - first.y * zoom, zoom);
    this.moved = false;
  }

  show(x, y, zoom) {
    const confine = (offset, spare) => (spare >= 0 ? spare / 2 : clamp(offset, spare, 0));
    const { clientWidth, clientHeight } = this.stage;
    this.x = confine(x, clientWidth - this.scene.width * zoom);
    this.y = confine(y, clientHeight - this.scene.height * zoom);
    this.zoom = zoom;
    this.moved = true;
    this.drawing.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${zoom})`);
    this.stage.classList.toggle("inbook-cropped", zoom > this.fittingZoom * 1.01);
    this.onMove();
  }

  fit() {
    this.show(0, 0, this.fittingZoom);
  }

  pan(dx, dy) {
    this.show(this.x + dx, this.y + dy, this.zoom);
  }

  zoomBy(factor, x = this.stage.clientWidth / 2, y = this.stage.clientHeight / 2) {
    const zoom = clamp(this.zoom * factor, Math.min(this.fittingZoom, READABLE_ZOOM), LARGEST_ZOOM);
    const ratio = zoom / this.zoom;
    this.show(x - (x - this.x) * ratio, y - (y - this.y) * ratio, zoom);
  }

  onWheel(event) {
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.stage.getBoundingClientRect();
      this.zoomBy(Math.exp(-clamp(event.deltaY, -25, 25) / 100), event.clientX - left, event.clientY - top);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.pan(-event.deltaX, 0);
    } else {
      return;
    }
    event.preventDefault();
  }

  onPress(event) {
    this.grip = { x: event.clientX, y: event.clientY };
    this.dragged = false;
  }

  onDrag(event) {
    if (event.buttons !== 1) this.grip = null;
    if (!this.grip) return;
    const [dx, dy] = [event.clientX - this.grip.x, event.clientY - this.grip.y];
    if (!this.dragged && Math.hypot(dx, dy) < DRAG_THRESHOLD) return;
    this.stage.setPointerCapture(event.pointerId);
    this.grip = { x: event.clientX, y: event.clientY };
    this.dragged = true;
    this.pan(dx, dy);
  }
}

/** Shows the details of the box under the pointer, or else of the one that was clicked. */
class Inspector {
  panel = html("div", { class: "inbook-details", role: "status", hidden: "" });
  hovered = null;
  pinned = null;

  constructor(frame, scene, boxes, wires) {
    Object.assign(this, { frame, scene, boxes, wires });
    frame.append(this.panel);
    boxes.forEach((box, index) => {
      box.addEventListener("pointerenter", () => this.update({ hovered: index }));
      box.addEventListener("pointerleave", () => this.update({ hovered: null }));
    });
  }

  pin(element) {
    const index = this.boxes.findIndex((box) => box.contains(element));
    this.update({ pinned: index < 0 || index === this.pinned ? null : index });
  }

  update(change) {
    Object.assign(this, change);
    const index = this.hovered ?? this.pinned;
    const box = this.scene.boxes[index];
    this.scene.boxes.forEach(({ vertex }, i) => {
      this.boxes[i].classList.toggle("inbook-active", vertex === box?.vertex || i === this.pinned);
    });
    this.scene.wires.forEach(({ source, target }, i) => {
      this.wires[i].classList.toggle("inbook-active", source === box?.vertex || target === box?.vertex);
    });
    this.panel.hidden = !box;
    if (!box) return;
    const cells = box.details.flat().map((text) => html("span", {}, text));
    this.panel.replaceChildren(html("strong", {}, box.title), html("div", {}, ...cells));
    this.panel.classList.toggle("inbook-pinned", index === this.pinned);
    this.place();
  }

  place() {
    const box = this.boxes[this.hovered ?? this.pinned]?.getBoundingClientRect();
    if (!box) return;
    const frame = this.frame.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = this.panel;
    const gap = 8;
    const fitsBelow = box.bottom + gap + height < frame.bottom;
    const fitsAbove = box.top - gap - height > frame.top;
    const left = fitsBelow || fitsAbove ? box.left + box.width * 0.7 : box.right + gap;
    const top = fitsBelow ? box.bottom + gap : box.top - gap - height;
    this.panel.style.left = `${clamp(left - frame.left, gap, frame.width - width - gap)}px`;
    this.panel.style.top = `${clamp(top - frame.top, gap, frame.height - height - gap)}px`;
  }
}

function button(text, title, action) {
  const element = html("button", { type: "button", title, "aria-label": title }, text);
  element.addEventListener("click", action);
  return element;
}

function render({ model, el }) {
  const scene = model.get("_drawing");
  const boxes = scene.boxes.map(drawBox);
  const wires = scene.wires.map(drawWire);
  const labels = svg("g", { class: "inbook-shapes" }, ...scene.labels.map(drawText));
  const drawing = svg("g", { class: "inbook-drawing" }, ...wires, labels, ...boxes);
  const picture = svg("svg", { role: "img", "aria-label": `Graph of ${scene.title}` }, drawing);
  const hint = html("span", { class: "inbook-hint" }, "Drag to pan · Ctrl + scroll to zoom");
  const stage = html("div", { class: "inbook-stage" }, picture, hint);
  const frame = html("div", { class: "inbook-graph" });

  const inspector = new Inspector(frame, scene, boxes, wires);
  const camera = new Camera(stage, drawing, scene, () => inspector.place());
  stage.addEventListener("click", (event) => camera.dragged || inspector.pin(event.target));

  const buttons = html(
    "div",
    { class: "inbook-buttons" },
    button("−", "Zoom out", () => camera.zoomBy(1 / ZOOM_STEP)),
    button("+", "Zoom in", () => camera.zoomBy(ZOOM_STEP)),
    button("Fit", "Fit the whole graph", () => camera.fit()),
  );
  const title = html("strong", {}, scene.title);
  const header = html("div", { class: "inbook-header" }, title, drawLegend(scene.legend), buttons);
  frame.prepend(header, ...scene.notes.map((note) => html("div", { class: "inbook-note" }, note)), stage);
  el.classList.add("inbook-host");
  el.append(frame);

  // Resizing inside the observer's own callback would make it report a loop.
  const observer = new ResizeObserver(() => requestAnimationFrame(() => camera.resize()));
  observer.observe(stage);
  return () => observer.disconnect();
}

export default { render };
