// Each layer over time. For each measure there is a chart of the chosen layer among the others, and under it a
// map with a row for each layer. Samples are evenly spaced, since they are dense early and sparse later.
import { choices, clamp, formatCount, formatNumber, html, range, sizeColor, svg } from "./common.js";
import { extentOf, gridLines, pathThrough, stretchesOf, valueAxis, withCommas } from "./run_axes.js";

const [NAME_WIDTH, GUTTER, TREND_TOP, TREND_BOTTOM, MAP_TOP, MAP_HEIGHT] = [120, 64, 32, 136, 162, 320];
const [LABEL_HEIGHT, NARROWEST_COLUMN, USUAL_UPDATE] = [14, 180, 1e-3];
const SHARE_RAMP = range(32).map((step) => `rgb(224 110 0 / ${0.08 + (0.92 * step) / 31})`);
const asPercent = (share) => `${Math.round(100 * share)}%`;
const MEASURES = {
  gradient: { title: "Gradient", hint: "The root mean square of the gradient of its weights", of: (row) => row.gradient },
  update: { title: "Update ÷ weight", hint: "The size of one update, over that of the weights. About 1e-3 is usual", of: (row) => row.update },
  activation: {
    title: "Activations",
    hint: "The chart has their range, middle 90%, middle half and median. The map has their standard deviation",
    of: ({ activation }) => activation && (activation.broken ? NaN : activation.deviation),
  },
  idle: { title: "Dead or saturated", hint: "The share of rectified units that never fired, or of outputs on a flat end", of: (row) => row.dead ?? row.saturated, isShare: true },
};

function quantileOf({ minimum, maximum, counts }, share) {
  let wanted = share * counts.reduce((sum, count) => sum + count, 0);
  for (const [bin, count] of counts.entries()) {
    if (share > 0 && share < 1 && count >= wanted && count) return minimum + ((maximum - minimum) * (bin + wanted / count)) / counts.length;
    wanted -= count;
  }
  return share ? maximum : minimum;
}

const shortened = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);

export class LayerPanel {
  measure = "gradient"; // the one that a narrow view has room for

  // `pick(sample, layer)` is told of clicks, and `locate(vertex)` opens the graph.
  constructor(data, pick, locate) {
    this.data = data;
    const titles = Object.fromEntries(Object.entries(MEASURES).map(([name, { title }]) => [name, title.split(" ")[0]]));
    this.switch = choices("Measure", titles, (measure) => {
      this.measure = measure;
      this.draw(this.samples, this.sample, this.layer);
    });
    this.plot = svg("svg", { class: "run-plot run-map" });
    this.readout = html("div");
    this.locator = html("button", { click: () => locate(data.layersOf(this.sample).get(this.layer).vertex) }, "Show in graph");
    const footer = html("div", { class: "run-readout" }, this.readout, this.locator);
    this.element = html("div", { class: "run-layers" }, this.switch, this.plot, footer);
    this.plot.addEventListener("pointerdown", (event) => {
      this.plot.setPointerCapture(event.pointerId);
      pick(...this.#at(event));
    });
    this.plot.addEventListener("pointermove", (event) =>
      this.plot.hasPointerCapture(event.pointerId) ? pick(...this.#at(event)) : this.#tell(...this.#at(event)),
    );
    this.plot.addEventListener("pointerleave", () => this.#tell(this.sample, this.layer));
  }

  #at(event) {
    const corner = this.plot.getBoundingClientRect();
    const [x, y] = [event.clientX - corner.x - this.nameWidth, event.clientY - corner.y - MAP_TOP];
    const share = ((x % this.columnWidth) - GUTTER) / (this.columnWidth - GUTTER);
    const sample = x > 0 && share >= 0 ? this.samples[Math.floor(share * this.samples.length)] : this.sample;
    return [sample, this.names[Math.floor(y / this.rowHeight)] ?? this.layer];
  }

  draw(samples, sample, layer) {
    const { data } = this;
    this.table = samples.map((each) => data.layersOf(each));
    this.about = new Map(this.table.flatMap((rows) => [...rows].map(([name, row]) => [name, data.layers[row.about]])));
    const names = [...this.about.keys()];
    Object.assign(this, { samples, sample, names, layer: this.about.has(layer) ? layer : names[0] });
    this.plot.toggleAttribute("hidden", !names.length);
    const width = this.element.clientWidth - 16;
    const isNarrow = width < NAME_WIDTH + 4 * NARROWEST_COLUMN;
    this.switch.hidden = !isNarrow || !names.length;
    this.switch.press(this.measure);
    this.locator.disabled = !(sample?.hasGraph && data.layersOf(sample).has(this.layer));
    if (!names.length) return this.readout.replaceChildren("No layer has been measured yet.");

    const measures = isNarrow ? [this.measure] : Object.keys(MEASURES);
    const longest = Math.max(...names.map((name) => this.#label(name).length));
    this.nameWidth = clamp(8 + 6.6 * longest, 40, Math.max(NAME_WIDTH, Math.min(width / 6, 190)));
    this.columnWidth = (width - this.nameWidth) / measures.length;
    this.rowHeight = clamp(Math.floor(MAP_HEIGHT / names.length), 2, 24);
    this.bottom = MAP_TOP + this.rowHeight * names.length;
    this.plot.setAttribute("height", this.bottom + 30);
    const y = MAP_TOP + this.rowHeight * names.indexOf(this.layer);
    const column = (measure, place) =>
      svg("g", { transform: `translate(${this.nameWidth + place * this.columnWidth})`, "data-measure": measure }, this.#column(measure));
    const height = Math.max(this.rowHeight, LABEL_HEIGHT);
    const band = svg("rect", { class: "run-chosen", x: 8, y: y + (this.rowHeight - height) / 2, width: width - 4, height, rx: 3 });
    this.plot.replaceChildren(svg("g", {}, band, this.#labels(), measures.map(column)));
    this.#tell(sample, this.layer);
  }

  // A bare index says little without its kind.
  #label(name) {
    return /^\d*$/.test(name) ? `${name} ${this.about.get(name).kind}`.trim() : name;
  }

  #labels() {
    const { names, rowHeight } = this;
    const [every, chosen] = [Math.ceil(LABEL_HEIGHT / rowHeight), names.indexOf(this.layer)];
    return names.map((name, row) => {
      if (row !== chosen && (row % every || Math.abs(row - chosen) < every)) return null;
      const place = { class: row === chosen ? "run-name chosen" : "run-name", x: 14, y: MAP_TOP + rowHeight * (row + 0.5) };
      return svg("text", place, shortened(this.#label(name), Math.floor((this.nameWidth - 7) / 6.6)));
    });
  }

  #column(measure) {
    const { samples, names, columnWidth: right, bottom, rowHeight } = this;
    const { title, hint, of, isShare } = MEASURES[measure];
    const values = names.map((name) => this.table.map((rows) => (rows.has(name) ? of(rows.get(name)) : null)));
    const heading = svg("text", { class: "run-heading", x: GUTTER, y: 16 }, svg("title", {}, hint), title);
    if (values.flat().every((value) => value === null)) {
      const reason = { idle: "No relu, tanh or sigmoid", update: "No update was seen" }[measure] ?? "Not measured";
      return [heading, svg("text", { class: "run-name", x: GUTTER, y: TREND_TOP + 8 }, reason)];
    }
    const cell = (right - GUTTER) / samples.length;
    const x = (place) => GUTTER + cell * (place + 0.5);
    const format = isShare ? asPercent : formatNumber;
    const [least, most] = extentOf(values.flat().map((value) => (value ? Math.log10(value) : NaN))) ?? [0, 0];
    const scale = [Math.max(Math.floor(least), Math.ceil(most) - 24), Math.max(Math.ceil(most), Math.floor(least) + 1)];
    const ramp = isShare ? SHARE_RAMP : this.data.ramp;
    const color = (value) => (isShare ? ramp[Math.round(value * (ramp.length - 1))] : sizeColor(value, scale, ramp));
    const now = samples.indexOf(this.sample);
    const figure = (row, place) =>
      row[now] !== null && svg("text", { class: "run-figure end", x: GUTTER - 5, y: MAP_TOP + rowHeight * (place + 0.5) }, format(row[now]));
    const ends = isShare ? [0, 1] : scale.map((power) => Number(`1e${power}`));
    const image = (rows, paint, box) => svg("image", { href: this.#pixels(rows, paint), preserveAspectRatio: "none", ...box });
    const [keyLeft, keyRight] = [GUTTER + 34, Math.min(right - 36, GUTTER + 150)];
    const offScale = isShare ? [] : [0, NaN].filter((odd) => values.some((row) => row.includes(odd) || (odd !== 0 && row.includes(Infinity))));
    if (offScale.length) this.plot.setAttribute("height", bottom + 44);
    return [
      heading,
      measure === "activation" ? this.#fan(x) : this.#trend(measure, values, x),
      this.#steps(x, cell),
      svg("rect", { class: "run-blank", x: GUTTER, y: MAP_TOP, width: right - GUTTER, height: bottom - MAP_TOP }),
      image(values, color, { x: GUTTER, y: MAP_TOP, width: right - GUTTER, height: bottom - MAP_TOP }),
      rowHeight >= 8 && svg("path", { class: "run-gaps", d: range(names.length + 1).map((row) => `M${GUTTER} ${MAP_TOP + row * rowHeight}H${right}`).join("") }),
      rowHeight >= LABEL_HEIGHT ? values.map(figure) : figure(values[names.indexOf(this.layer)], names.indexOf(this.layer)),
      svg("rect", { class: "run-outline", x: GUTTER, y: MAP_TOP + rowHeight * names.indexOf(this.layer), width: right - GUTTER, height: rowHeight }),
      svg("path", { class: "run-cursor", d: `M${x(now)} ${TREND_TOP}V${TREND_BOTTOM}M${x(now)} ${MAP_TOP - 3}V${bottom + 3}` }),
      measure === "activation" && svg("text", { class: "run-tick end", x: GUTTER - 5, y: bottom + 15 }, "std"),
      offScale.map((value, place) => [
        svg("rect", { x: GUTTER + 36 * place, y: bottom + 27, width: 8, height: 8, fill: color(value) }),
        svg("text", { class: "run-tick start", x: GUTTER + 36 * place + 12, y: bottom + 31 }, value === 0 ? "0" : "NaN or inf"),
      ]),
      image([ramp], (each) => each, { x: keyLeft, y: bottom + 11, width: keyRight - keyLeft, height: 8 }),
      svg("text", { class: "run-tick end", x: keyLeft - 4, y: bottom + 15 }, format(ends[0])),
      svg("text", { class: "run-tick start", x: keyRight + 4, y: bottom + 15 }, format(ends[1])),
    ];
  }

  #pixels(rows, paint) {
    const canvas = html("canvas", { width: rows[0].length, height: rows.length });
    const pen = canvas.getContext("2d", { willReadFrequently: true });
    rows.forEach((row, y) =>
      row.forEach((value, x) => value !== null && Object.assign(pen, { fillStyle: paint(value) }).fillRect(x, y, 1, 1)),
    );
    return canvas.toDataURL();
  }

  #steps(x, cell) {
    const [last, every] = [this.samples.length - 1, Math.ceil(44 / cell)];
    const label = (step) => (step < 1000 ? String(step) : formatCount(step));
    return this.samples.map(
      ({ step }, place) => place % every === 0 && (last - place) * cell + cell / 2 > 3 * label(step).length - 8 &&
        svg("text", { class: "run-tick", x: x(place), y: TREND_BOTTOM + 13 }, label(step)),
    );
  }

  #trend(measure, values, x) {
    const { isShare } = MEASURES[measure];
    const always = { idle: [0, 1], update: [USUAL_UPDATE] }[measure] ?? [];
    const axis = valueAxis([...values.flat(), ...always], !isShare, TREND_TOP, TREND_BOTTOM);
    const line = (row) =>
      stretchesOf([...row.entries()], ([, value]) => Number.isFinite(value))
        .map((stretch) => `${pathThrough(stretch.map(([place, value]) => [x(place), axis.y(value)]))}h0`)
        .join("");
    return [
      gridLines(axis, GUTTER, this.columnWidth, isShare ? asPercent : undefined),
      measure === "update" && svg("path", { class: "run-usual", d: `M${GUTTER} ${axis.y(USUAL_UPDATE)}H${this.columnWidth}` }),
      svg("path", { class: values.length > 20 ? "run-others many" : "run-others", d: values.map(line).join("") }),
      svg("path", { class: "run-line run-c0", d: line(values[this.names.indexOf(this.layer)]) }),
    ];
  }

  #fan(x) {
    const spreads = [...this.table.map((rows) => rows.get(this.layer)?.activation).entries()];
    const stretches = stretchesOf(spreads, ([, spread]) => spread && Number.isFinite(spread.maximum - spread.minimum));
    const axis = valueAxis(stretches.flat().flatMap(([, spread]) => [spread.minimum, spread.maximum]), false, TREND_TOP, TREND_BOTTOM);
    const edge = (stretch, share) => stretch.map(([place, spread]) => [x(place), axis.y(quantileOf(spread, share))]);
    const band = (share) => stretches.map((each) => `${pathThrough([...edge(each, share), ...edge(each, 1 - share).reverse()])}z`).join("");
    return [
      gridLines(axis, GUTTER, this.columnWidth),
      [0, 0.05, 0.25].map((share) => svg("path", { class: "run-fan run-c0", d: band(share) })),
      svg("path", { class: "run-line run-c0", d: stretches.map((each) => `${pathThrough(edge(each, 0.5))}h0`).join("") }),
    ];
  }

  #tell(sample, layer) {
    if (!this.about.has(layer)) return;
    const { kind, nonlinearity, line } = this.about.get(layer);
    const row = this.data.layersOf(sample).get(layer);
    const spread = row?.activation;
    const fact = (name, value, format = formatNumber) =>
      value != null && html("span", {}, html("span", { class: "inbook-muted" }, `${name} `), format(value));
    const figures = [
      fact("step", sample.step, withCommas),
      fact("gradient", row?.gradient),
      fact("update ÷ weight", row?.update),
      fact("activations", spread, ({ mean, deviation }) => `${formatNumber(mean)} ± ${formatNumber(deviation)}`),
      fact("NaN or inf", spread?.broken || null, asPercent),
      fact("dead", row?.dead, asPercent),
      fact("saturated", row?.saturated, asPercent),
    ];
    this.readout.replaceChildren(
      html(
        "div",
        {},
        html("span", {}, html("b", {}, layer), ` ${[kind, nonlinearity].filter(Boolean).join(" → ")}`),
        line && html("code", { title: line.join(": ") }, line[1] || line[0]),
      ),
      html("div", {}, figures),
    );
  }
}
