// The charts, and the controls that they share: smoothing, zoom, and earlier runs.
import { html } from "./common.js";
import { Chart, swatch } from "./run_chart.js";

const PALETTE_SIZE = 5;
const earlierLook = (run, place = 0) => `run-earlier run-e${run.number % PALETTE_SIZE} run-dash${place % 3}`;

export class CurvePanel {
  charts = new Map();
  zoomed = null;
  hovered = [null, null];
  marks = { chosen: null, cursor: null };

  constructor(data, pick) {
    this.data = data;
    const redraw = () => this.draw();
    const zoom = (span) => {
      this.zoomed = span;
      redraw();
    };
    this.events = { pick, redraw, zoom, hover: (step, chart) => this.hover(step, chart) };
    this.smoothing = html("input", { type: "range", max: 1, step: 0.05, value: 0.5, input: redraw });
    this.unzoom = html("button", { hidden: true, click: () => zoom(null) }, "Show all steps");
    const offer = (run) => {
      const flip = () => {
        button.setAttribute("aria-pressed", (run.isShown = !run.isShown));
        redraw();
      };
      const title = `${run.label}: ${run.steps.toLocaleString("en")} steps`;
      const button = html("button", { title, "aria-pressed": String(run.isShown), click: flip }, swatch(earlierLook(run)), html("span", {}, run.label));
      return button;
    };
    this.grid = html("div", { class: "run-charts" });
    const controls = html(
      "div",
      { class: "run-controls" },
      data.earlier.length > 0 && [html("span", { class: "inbook-muted" }, "Compare with"), data.earlier.map(offer)],
      html("span", { class: "run-spacer" }),
      this.unzoom,
      html("label", { class: "inbook-muted" }, "Smoothing", this.smoothing),
    );
    this.element = html("div", { class: "run-curves" }, this.grid, controls);
  }

  #curvesByChart() {
    const { data } = this;
    const charts = new Map([["loss", []]]);
    for (const run of [data, ...data.earlier.filter((each) => each.isShown)]) {
      for (const curve of run.curves) {
        if (!charts.has(curve.chart)) charts.set(curve.chart, []);
        const place = run.curves.filter((each) => each.chart === curve.chart).indexOf(curve);
        const look = run === data ? `run-c${place % PALETTE_SIZE}` : earlierLook(run, place);
        charts.get(curve.chart).push({ ...curve, look, end: run.steps, run: run === data ? null : run });
      }
    }
    // The heading gives a rate that never changes.
    const isSteady = (curve) => curve.kind === "rate" && curve.points.length === 1;
    const areRates = ([, curves]) => curves[0]?.kind === "rate";
    return [...charts].filter(([title, curves]) => title === "loss" || !curves.every(isSteady)).sort((a, b) => areRates(a) - areRates(b));
  }

  draw(marks = this.marks) {
    const { data, charts } = this;
    this.marks = marks;
    const wanted = this.#curvesByChart();
    for (const [title] of wanted) if (!charts.has(title)) charts.set(title, new Chart(title, this.events));
    this.shown = wanted.map(([title]) => charts.get(title));
    const elements = this.shown.map((chart) => chart.element);
    if (elements.length !== this.grid.children.length || elements.some((each, i) => each !== this.grid.children[i])) {
      this.grid.replaceChildren(...elements);
    }
    const ends = data.earlier.filter((run) => run.isShown).map((run) => run.steps);
    const planned = data.state === "running" ? (data.plannedSteps ?? 0) : 0;
    const span = this.zoomed ?? [0, Math.max(1, data.steps, planned, ...ends, ...data.findings.map(({ step }) => step))];
    this.unzoom.hidden = !this.zoomed;
    for (const [title, curves] of wanted) {
      const findings = title === "loss" ? data.findings : [];
      charts.get(title).draw(curves, { span, smoothing: this.smoothing.valueAsNumber, findings, ...marks });
    }
    this.hover(...this.hovered);
  }

  hover(step, over) {
    this.hovered = [step, over];
    for (const chart of this.shown) chart.point(step, chart === over);
  }
}
