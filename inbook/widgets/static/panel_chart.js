// Blocks along an axis that zooms and scrolls. Their places come ready-made; see panel/parts.py.
import { clamp, html } from "./common.js";

const [MOST_ZOOM, TICK_ROOM] = [256, 80];

export class BlockChart {
  zoom = 1;

  constructor(chart, pick) {
    this.chart = chart;
    this.blocks = chart.blocks.map(({ start, end, top, height, tone, is_strong, label, tip }, index) => {
      const across = `left: ${this.percent(start)}; width: ${this.percent(end - start)}`;
      const attributes = { class: height < 3 && "flat", "data-tone": tone, "data-strong": is_strong };
      const style = `${across}; top: ${top}px; height: ${height}px`;
      const text = label && height >= 13 && html("span", {}, label);
      return html("div", { ...attributes, "data-block": index, title: tip, style }, text);
    });
    const click = (event) => pick(Number(event.target.closest("[data-block]")?.dataset.block));
    this.field = html("div", { class: "panel-field", style: `height: ${chart.height}px`, click }, this.blocks);
    this.axis = html("div", { class: "panel-axis" });
    this.sheet = html("div", {}, this.field, this.axis);
    this.scroller = html("div", { class: "panel-chart" }, this.sheet);
    this.scroller.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    const levels = chart.levels.map(([top, text]) => html("span", { style: `top: ${top}px` }, text));
    this.element = html(
      "div",
      {},
      this.header(),
      html("div", { class: "panel-stage" }, html("div", { class: "panel-levels" }, levels), this.scroller),
    );
    this.watcher = new ResizeObserver(() => requestAnimationFrame(() => this.rescale()));
    this.watcher.observe(this.scroller);
  }

  percent(length) {
    return `${(100 * length) / this.chart.extent}%`;
  }

  header() {
    const button = (title, factor, text) => html("button", { title, click: () => this.zoomBy(factor) }, text);
    const key = ([tone, text]) => html("span", { class: "panel-key" }, html("i", { "data-tone": tone }), text);
    const zoom = [button("Zoom out", 0.5, "−"), button("Zoom in", 2, "+"), button("Show it all", 0, "Fit")];
    return html(
      "div",
      { class: "panel-head" },
      html("b", {}, this.chart.title),
      this.chart.legend.map(key),
      html("div", { class: "inbook-buttons" }, zoom),
    );
  }

  // The point at `x` stays where it is.
  zoomBy(factor, x = this.scroller.clientWidth / 2) {
    const [before, left] = [this.zoom, this.scroller.scrollLeft];
    this.zoom = clamp(before * factor, 1, MOST_ZOOM);
    this.sheet.style.width = `${100 * this.zoom}%`;
    this.scroller.scrollLeft = ((left + x) * this.zoom) / before - x;
    this.rescale();
  }

  // The wheel alone scrolls the notebook. A trackpad's pinch arrives with ctrlKey.
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoomBy(2 ** (-clamp(event.deltaY, -60, 60) / 100), event.clientX - this.scroller.getBoundingClientRect().x);
  }

  rescale() {
    const { extent, unit, blocks } = this.chart;
    const scale = (this.scroller.clientWidth * this.zoom) / extent;
    if (!scale) return;
    blocks.forEach(({ start, end, label }, index) => {
      const width = (end - start) * scale;
      this.blocks[index].classList.toggle("narrow", width < Math.min(32, 6 + 7 * label.length));
      this.blocks[index].classList.toggle("sliver", width < 3);
    });
    const rough = Math.max(TICK_ROOM / scale, unit ? 0 : 1);
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((x) => x >= rough);
    const ticks = [];
    for (let at = 0; at < extent - 50 / scale; at += step) {
      const text = `${at.toLocaleString("en", { maximumFractionDigits: 6 })} ${unit}`;
      ticks.push(html("span", { style: `left: ${this.percent(at)}` }, text));
    }
    this.axis.replaceChildren(...ticks);
  }

  light(indices) {
    const lit = new Set(indices);
    this.field.classList.toggle("dimmed", lit.size > 0);
    this.blocks.forEach((block, index) => block.classList.toggle("lit", lit.has(index)));
    const { scrollLeft, clientWidth } = this.scroller;
    const places = indices.map((index) => [this.blocks[index].offsetLeft, this.blocks[index].offsetWidth]);
    const isInSight = places.some(([left, width]) => left + width >= scrollLeft && left <= scrollLeft + clientWidth);
    if (places.length && !isInSight) this.scroller.scrollLeft = places[0][0] - clientWidth / 3;
  }

  close() {
    this.watcher.disconnect();
  }
}
