// Backward, one op at a time. At a step, that op has just sent its gradient to its inputs.
import { clamp, formatNumber, html } from "./common.js";
import { describeVertex } from "./graph_data.js";

const MOST_TOLD = 3;

export class Stepper {
  constructor(data, onStep) {
    this.data = data;
    this.ops = data.ops.filter((op) => op.backward !== null).reverse();
    const go = (step) => {
      this.slider.value = clamp(step, 0, this.ops.length - 1);
      this.#tell();
      onStep(this.op);
    };
    this.move = (by) => go(this.slider.valueAsNumber + by);
    this.slider = html("input", { type: "range", max: this.ops.length - 1, value: 0, "aria-label": "Step of backward" });
    this.slider.addEventListener("input", () => this.move(0));
    this.counter = html("span", { class: "inbook-muted" });
    this.caption = html("div", { class: "inbook-caption", "aria-live": "polite" });
    const buttons = html(
      "div",
      { class: "inbook-buttons" },
      html("button", { title: "Previous step (,)", click: () => this.move(-1) }, "Back"),
      html("button", { title: "Next step (.)", click: () => this.move(1) }, "Next"),
    );
    this.bar = html("div", { class: "inbook-bar inbook-steps", hidden: true }, buttons, this.slider, this.counter, this.caption);
  }

  get isOn() {
    return !this.bar.hidden;
  }

  get op() {
    return this.ops[this.slider.valueAsNumber];
  }

  // A vertex's gradient so far.
  figure(vertex) {
    const [{ arrivals, users }, now] = [vertex.outputs[0], this.op.id];
    const arrived = arrivals.filter(({ op }) => op >= now);
    const isWhole = arrivals.length ? arrived.length === arrivals.length : users.every(({ id }) => id >= now);
    if (isWhole || (vertex.op >= 0 && vertex.id >= now)) return this.data.figure(vertex, "gradient");
    const total = arrived.at(-1)?.total;
    if (total === undefined) return { text: "" };
    if (total === null) return { text: `${arrived.length} of ${arrivals.length}`, isPartial: true };
    return { size: Math.abs(total), text: `∇ ${formatNumber(total)}…`, isPartial: true };
  }

  #sent(edge) {
    const value = this.data.value(edge);
    const mine = value.arrivals.filter(({ op }) => op === this.op.id);
    const before = value.arrivals[value.arrivals.indexOf(mine[0]) - 1]?.total;
    const show = (number) => formatNumber(number, 3);
    const shares = mine.length ? mine.map(({ share }) => show(share)).join(" and ") : show(value.grad.figure);
    let sum = "";
    if (mine.length && mine.at(-1).total !== null && (before !== undefined || mine.length > 1)) {
      sum = `, which ${before === undefined ? "" : `had ${show(before)} and `}now has ${show(mine.at(-1).total)}`;
    } else if (mine.length && mine.at(-1) !== value.arrivals.at(-1)) {
      sum = ", with more to come";
    }
    return [shares, " to ", html("b", {}, describeVertex(this.data.vertices[edge[0]])), sum];
  }

  #tell() {
    const edges = [...new Map(this.op.inputs.map((edge) => [String(edge), edge])).values()];
    const told = edges.filter((edge) => this.data.value(edge).grad);
    const parts = told.slice(0, MOST_TOLD).map((edge, place) => [place ? "; " : " sends ", this.#sent(edge)]);
    const areScalars = told.every((edge) => this.data.value(edge).shape.length === 0);
    const rest = told.length > MOST_TOLD ? `; and so on to ${told.length - MOST_TOLD} more` : "";
    this.counter.textContent = `${this.slider.valueAsNumber + 1} of ${this.ops.length}`;
    this.caption.replaceChildren(
      html("span", {}, html("b", {}, describeVertex(this.op)), parts, rest, areScalars ? "." : " (mean sizes)."),
    );
  }
}
