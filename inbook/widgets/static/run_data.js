// Reads the parts that feed.py sends. They all stay in the widget's model, so any view can start at any time.
import { range } from "./common.js";

const [BUCKET_BYTES, LAYER_BYTES, SPREAD_BINS] = [40, 136, 24];

function readBuckets(buffer) {
  return range(buffer.byteLength / BUCKET_BYTES).map((row) => {
    const [step, mean, low, high, broken] = range(5).map((i) => buffer.getFloat64(row * BUCKET_BYTES + 8 * i, true));
    return { step, mean, low, high, broken };
  });
}

function readLayers(buffer) {
  return range(buffer.byteLength / LAYER_BYTES).map((row) => {
    const start = row * LAYER_BYTES;
    const [about, vertex, ...numbers] = range(11).map((i) => buffer.getFloat64(start + 8 * i, true));
    const [gradient, update, dead, saturated] = numbers.map((size) => (size < 0 ? null : size));
    const [minimum, maximum, mean, deviation, broken] = numbers.slice(4);
    const counts = range(SPREAD_BINS).map((bin) => buffer.getUint16(start + 88 + 2 * bin, true));
    const activation = deviation < 0 ? null : { minimum, maximum, mean, deviation, broken, counts };
    return { about, vertex, gradient, update, dead, saturated, activation };
  });
}

export class RunData {
  #read = new Map();

  constructor(model) {
    this.model = model;
    const { earlier, areEarlierShown, ramp } = this.part("_setting", JSON.parse);
    this.ramp = ramp;
    this.earlier = earlier.map(({ label, steps, curves }, run) => ({
      label,
      steps,
      number: run,
      isShown: areEarlierShown,
      curves: curves.map(([chart, name, kind], i) => ({ chart, name, kind, points: this.part(`_earlier_${run}_${i}`, readBuckets) })),
    }));
    this.refresh();
  }

  part(name, read) {
    const sent = this.model.get(name);
    if (!sent) return null;
    if (this.#read.get(name)?.sent !== sent) this.#read.set(name, { sent, value: read(sent) });
    return this.#read.get(name).value;
  }

  refresh() {
    const { curves, ...run } = this.part("_run", JSON.parse);
    if (run.seconds > this.seconds && run.steps > this.steps) {
      this.recentSpeed = (run.steps - this.steps) / (run.seconds - this.seconds);
    }
    Object.assign(this, run);
    this.curves = curves.map(([chart, name, kind, number, pages]) => {
      const points = range(pages).flatMap((page) => this.part(`_curve_${number}_${page}`, readBuckets) ?? []);
      return { chart, name, kind, points };
    });
    const { samples, layers } = this.part("_samples", JSON.parse);
    this.samples = samples.map(([step, curve, loss, hasGraph], number) => ({ number, step, curve, loss: Number(loss), hasGraph }));
    this.layers = layers.map(([name, kind, nonlinearity, line]) => ({ name, kind, nonlinearity, line }));
  }

  // A sample's figures, by the name of the layer.
  layersOf(sample) {
    const rows = this.part(`_sample_${sample.number}`, readLayers) ?? [];
    return new Map(rows.filter((row) => this.layers[row.about]).map((row) => [this.layers[row.about].name, row]));
  }

  // Null if it was dropped, or has yet to arrive. Graphs are large, so they are parsed anew each time.
  graphOf({ number }) {
    const text = this.model.get(`_figures_${number}`);
    if (!text) return null;
    const { layout, notes, ...figures } = JSON.parse(text);
    const readLayout = () => JSON.parse(this.model.get(`_layout_${layout}`));
    return { layout, readLayout, notes, figures: { ...figures, notes: [] }, buffer: this.model.get(`_statistics_${number}`) };
  }
}

export function nearestTo(step, things) {
  return things.reduce((best, each) => (Math.abs(each.step - step) < Math.abs(best.step - step) ? each : best), things[0]);
}
