// One chart of curves over the steps.
import { clamp, formatCount, formatNumber, html, svg } from "./common.js";
import { extentOf, gridLines, pathThrough, roundTicks, stretchesOf, valueAxis, withCommas } from "./run_axes.js";
import { nearestTo } from "./run_data.js";

const [PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM, CHART_HEIGHT] = [54, 22, 8, 158, 184];
const [MOST_DOTS, SHORTEST_ZOOM] = [24, 8];

// A moving mean that never looks ahead. Its memory starts short, so that it follows the first steep fall.
function smoothed(points, amount) {
  const longest = points.length > MOST_DOTS ? (amount ** 2 * points.length) / 12 : 0;
  let level = NaN;
  return points.map((point, place) => {
    const memory = Math.min(longest, (amount * place) / 3);
    level = Number.isFinite(level) ? level * (memory / (1 + memory)) + point.mean / (1 + memory) : point.mean;
    return { ...point, level };
  });
}

// A rate holds until the next.
const asStairs = (points, end) => points.flatMap((point, i) => [point, { ...point, step: points[i + 1]?.step ?? Math.max(end, point.step) }]);

export const swatch = (look) => svg("svg", { class: `run-swatch ${look}` }, svg("path", { class: "run-line", d: "M1 5h16" }));

export class Chart {
  isLog = null; // until the user chooses

  // `events` has hover(step, chart), pick(step), zoom(span) and redraw().
  constructor(title, events) {
    this.title = title;
    this.legend = html("span", { class: "run-legend" });
    const flip = () => {
      this.isLog = this.logButton.getAttribute("aria-pressed") !== "true";
      events.redraw();
    };
    this.logButton = html("button", { title: "Logarithmic scale", click: flip }, "log");
    this.plot = svg("svg", { class: "run-plot", height: CHART_HEIGHT, role: "img", "aria-label": `${title} over the steps` });
    this.pointer = svg("g");
    this.tip = html("div", { class: "run-tip", hidden: true });
    this.heading = html("b");
    const caption = html("div", { class: "run-caption" }, this.heading, this.legend, this.logButton);
    this.element = html("div", { class: "run-chart", "data-chart": title }, caption, this.plot, this.tip);
    this.#listen(events);
  }

  #stepAt(event) {
    const share = (event.clientX - this.plot.getBoundingClientRect().x - PLOT_LEFT) / (this.right - PLOT_LEFT);
    return this.span[0] + clamp(share, 0, 1) * (this.span[1] - this.span[0]);
  }

  #listen(events) {
    const { plot } = this;
    plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.anchor = this.#stepAt(event);
      plot.setPointerCapture(event.pointerId);
    });
    plot.addEventListener("pointermove", (event) => events.hover(this.#stepAt(event), this));
    plot.addEventListener("pointerleave", () => events.hover(null, this));
    plot.addEventListener("pointercancel", () => (this.anchor = undefined));
    plot.addEventListener("pointerup", (event) => {
      const [from, to] = [this.anchor, this.#stepAt(event)];
      this.anchor = undefined;
      if (from === undefined) return;
      if (Math.abs(this.x(from) - this.x(to)) < SHORTEST_ZOOM) events.pick(to);
      else events.zoom([Math.floor(Math.min(from, to)), Math.ceil(Math.max(from, to))]);
    });
  }

  x(step) {
    const [first, last] = this.span;
    return PLOT_LEFT + ((this.right - PLOT_LEFT) * (clamp(step, first, last) - first)) / (last - first);
  }

  // Each curve has a `name`, `kind`, `points`, the `end` of its run, a `look`, and its `run` if an earlier one.
  draw(curves, { span, smoothing, findings, chosen, cursor }) {
    Object.assign(this, { span, right: Math.max(this.plot.clientWidth, 120) - PLOT_RIGHT });
    this.curves = curves.map((curve) => {
      const isRate = curve.kind === "rate";
      const all = smoothed(isRate ? asStairs(curve.points, curve.end) : curve.points, isRate ? 0 : smoothing);
      const reach = (point, i) => (isRate ? [all[i - (i % 2)].step, all[i | 1].step] : [point.step, point.step]);
      return { ...curve, shown: all.filter((point, i) => reach(point, i)[1] >= span[0] && reach(point, i)[0] <= span[1]) };
    });
    const numbers = this.curves.flatMap(({ shown, run }) => shown.flatMap((p) => (run ? [p.level] : [p.low, p.high])));
    const [low, high] = extentOf(numbers) ?? [0, 0];
    this.logButton.disabled = low < 0 || high <= 0;
    const isLog = !this.logButton.disabled && (this.isLog ?? (this.title === "loss" && low > 0 && high > 1000 * low));
    this.logButton.setAttribute("aria-pressed", isLog);
    this.axis = valueAxis(numbers, isLog, PLOT_TOP, PLOT_BOTTOM);

    const own = this.curves.filter((curve) => !curve.run);
    const entry = ({ name, look, points }) =>
      html("span", {}, own.length > 1 && [swatch(look), name], html("b", {}, this.#valueOf(points.at(-1))));
    this.heading.textContent = this.heading.title = own.length === 1 && own[0].kind !== "rate" ? own[0].name : this.title;
    this.legend.replaceChildren(...own.map(entry));
    const isInSpan = (step) => step >= span[0] && step <= span[1];
    const layers = [
      gridLines(this.axis, PLOT_LEFT, this.right),
      this.#timeAxis(),
      this.#breaks(own),
      own.map((curve) => this.#band(curve)),
      this.curves.toReversed().map((curve) => this.#line(curve)),
      cursor !== null && isInSpan(cursor) && this.#upright(cursor, "run-cursor"),
      findings.filter(({ step }) => isInSpan(step)).toReversed().map((finding) => this.#mark(finding, finding === chosen)),
    ];
    this.plot.replaceChildren(svg("g", {}, layers), this.pointer);
  }

  #valueOf = (point) => formatNumber(point.broken === 0 ? point.mean : point.broken, 4);

  #upright(step, style) {
    return svg("path", { class: style, d: `M${this.x(step)} ${PLOT_TOP}V${PLOT_BOTTOM}`, "data-step": step });
  }

  #timeAxis() {
    const ticks = roundTicks(...this.span, Math.max((this.right - PLOT_LEFT) / 64, 2.5), 1);
    const isBrief = ticks[1] - ticks[0] >= Math.max(1000, this.span[1] / 20);
    const label = (step) => (isBrief ? formatCount(step) : withCommas(step));
    return [
      svg("path", { class: "run-base", d: `M${PLOT_LEFT} ${PLOT_BOTTOM}H${this.right}` }),
      ticks.map((step) => svg("text", { class: "run-tick", x: this.x(step), y: PLOT_BOTTOM + 17 }, label(step))),
    ];
  }

  #breaks(curves) {
    const stretches = curves.flatMap(({ shown }) => stretchesOf(shown, (point) => point.broken !== 0));
    if (!stretches.length) return null;
    const bands = stretches.map((each) => `M${this.x(each[0].step) - 1} ${PLOT_TOP}H${this.x(each.at(-1).step) + 1}V${PLOT_BOTTOM}H${this.x(each[0].step) - 1}z`);
    const first = nearestTo(0, stretches.map((each) => each[0]));
    const { shown } = curves.find((curve) => curve.shown.includes(first));
    const isExact = shown.length < 2 || shown[1].step - shown[0].step <= 1;
    const text = `${formatNumber(first.broken)} ${isExact ? "at" : "near"} step ${withCommas(first.step)}`;
    const x = Math.min(this.x(first.step) + 6, this.right - 6.5 * text.length);
    return [svg("path", { class: "run-break", d: bands.join("") }), svg("text", { class: "run-alarm", x, y: PLOT_TOP + 28 }, text)];
  }

  // The unsmoothed numbers: each pixel's least and greatest, so that no spike is lost.
  #band({ shown, look, kind }) {
    if (kind === "rate") return null;
    const outline = (points) => {
      const columns = [];
      for (const { step, low, high } of points) {
        const [x, last] = [Math.round(this.x(step)), columns.at(-1)];
        if (last?.x === x) Object.assign(last, { low: Math.min(last.low, low), high: Math.max(last.high, high) });
        else columns.push({ x, low, high });
      }
      const edge = (side) => columns.map((column) => [column.x, this.axis.y(column[side])]);
      return `${pathThrough([...edge("high"), ...edge("low").reverse()])}z`;
    };
    return svg("path", { class: `run-band ${look}`, d: stretchesOf(shown, (p) => Number.isFinite(p.mean)).map(outline).join("") });
  }

  #line({ shown, look, kind, name }) {
    const at = ({ step, level }) => [this.x(step), this.axis.y(level)];
    const stretches = stretchesOf(shown, (point) => Number.isFinite(point.level));
    const dotted = stretches.filter((each) => each.length === 1 || (shown.length <= MOST_DOTS && kind !== "rate")).flat();
    return svg(
      "g",
      { class: look, "data-curve": name, "data-points": shown.length },
      svg("path", { class: "run-line", d: stretches.map((each) => pathThrough(each.map(at))).join("") }),
      svg("path", { class: "run-dots", d: dotted.map((point) => `M${at(point)}h0`).join("") }),
    );
  }

  #mark(finding, isChosen) {
    const x = this.x(finding.step);
    const isLate = x > (PLOT_LEFT + this.right) / 2;
    const place = { class: isLate ? "end" : "", x: x + (isLate ? -6 : 6), y: PLOT_TOP + 8 };
    return svg(
      "g",
      { class: `run-mark ${finding.severity}` },
      svg("path", { d: `M${x} ${PLOT_BOTTOM}l5 8h-10z` }),
      isChosen && [this.#upright(finding.step, "run-marked"), svg("text", place, finding.code)],
    );
  }

  // Every chart follows the pointer, and the one that it is over gives the numbers.
  point(step, isOver) {
    this.tip.hidden = true;
    if (step === null) return this.pointer.replaceChildren();
    const found = this.curves
      .filter(({ shown, end }) => shown.length && step <= end + (this.span[1] - this.span[0]) / 50)
      .map((curve) => {
        const point = nearestTo(step, curve.shown);
        const held = curve.kind === "rate" && curve.shown.findLast((each) => each.step <= Math.round(step));
        return { ...curve, point: held ? { ...held, step: Math.round(step) } : point };
      });
    const at = found.length ? nearestTo(step, found.map(({ point }) => point)).step : step;
    const dot = ({ look, point }) =>
      Number.isFinite(point.level) && svg("path", { class: `run-dots big ${look}`, d: `M${this.x(point.step)} ${this.axis.y(point.level)}h0` });
    const [from, to] = [this.x(this.anchor ?? step), this.x(step)];
    const dragged = svg("rect", { class: "run-dragged", x: Math.min(from, to), y: PLOT_TOP, width: Math.abs(to - from), height: PLOT_BOTTOM - PLOT_TOP });
    this.pointer.replaceChildren(svg("g", {}, dragged, this.#upright(at, "run-base"), found.map(dot)));
    if (!isOver || !found.length) return;
    const row = ({ look, name, run, point }) => {
      const label = [run ? `${name}, ${run.label}` : name, point.step !== at && ` (step ${withCommas(point.step)})`];
      return html("div", {}, swatch(look), html("span", {}, label), html("b", {}, this.#valueOf(point)));
    };
    this.tip.replaceChildren(html("div", { class: "inbook-muted" }, `step ${withCommas(at)}`), ...found.map(row));
    this.tip.hidden = false;
    const { offsetWidth: width } = this.tip;
    this.tip.style.left = `${Math.max(to + 12 + width < this.right ? to + 12 : to - 12 - width, 4)}px`;
  }
}
