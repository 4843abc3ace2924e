// A model's layers as a folding table. The words come ready-made from summary/table.py.
import { clamp, html, mount, share } from "./common.js";

const SUMMARY_FIGURES = { 2: "parameters", 3: "flops", 4: "activation_bytes" }; // by column
const summaryKey = (selection) => selection && `${selection.kind} ${selection.layer}`;

class SummaryView {
  constructor(model, host) {
    this.model = model;
    const data = (this.data = JSON.parse(model.get("_data")));
    const path = [];
    this.rows = data.rows.map((row, index) => {
      path[row.depth] = index;
      return { ...row, index, parent: path[row.depth - 1], isParent: data.rows[index + 1]?.depth > row.depth };
    });
    const parents = this.rows.filter((row) => row.isParent).map((row) => row.index);
    const tile = ([figure, title, detail]) =>
      html("div", { class: "summary-tile" }, html("b", {}, figure), ` ${title}`, html("div", {}, detail));
    const buttons = html(
      "div",
      { class: "inbook-buttons" },
      html("button", { click: () => share(model, "_opened", parents) }, "Open all"),
      html("button", { click: () => share(model, "_opened", [0]) }, "Close all"),
    );
    const headings = data.columns.map((at) => html("th", { "data-column": at }, data.headings[at + 1]));
    this.body = html("tbody");
    this.scroller = html(
      "div",
      { class: "summary-scroller", tabindex: 0, keydown: (event) => this.onKey(event) },
      html(
        "table",
        { role: "treegrid", "aria-label": "Layers" },
        html("thead", {}, html("tr", {}, html("th", {}, data.headings[0]), headings)),
        this.body,
      ),
    );
    this.details = html("div", { class: "summary-details" });
    mount(host, "summary").append(
      html("div", { class: "inbook-bar" }, data.tiles.map(tile), parents.length > 1 && buttons),
      ...data.notes.map((note) => html("p", { class: "inbook-note" }, note)),
      this.scroller,
      this.details,
    );
  }

  drawRows() {
    this.opened = new Set(this.model.get("_opened"));
    this.elements = new Map();
    const lines = document.createDocumentFragment();
    for (const row of this.rows) {
      if (row.depth && !(this.elements.has(row.parent) && this.opened.has(row.parent))) continue;
      this.elements.set(row.index, lines.appendChild(this.drawRow(row)));
      if (row.state === "failed") lines.append(this.drawFailure(row));
    }
    this.body.replaceChildren(lines);
    this.showSelection();
  }

  drawRow(row) {
    const isNamed = !/^\d+$/.test(row.name);
    const label = html(
      "td",
      { style: `--depth: ${row.depth}` },
      html("i"),
      html("b", {}, row.name),
      row.kind && [" ", html("span", { class: `inbook-muted ${isNamed ? "summary-spare" : ""}` }, row.kind)],
      row.tags.map(([tone, text]) => [" ", html("span", { class: "summary-tag", "data-tone": tone }, text)]),
    );
    const cells = this.data.columns.map((at) => {
      const figure = SUMMARY_FIGURES[at];
      const part = figure && row.depth && row.selection[figure] / this.rows[0].selection[figure];
      const bar = part ? { style: `--part: ${100 * part}%`, title: `${(100 * part).toFixed(1)}% of the total` } : {};
      return html("td", { "data-column": at, ...bar }, row.cells[at]);
    });
    const click = () => {
      this.select(!row.isParent && row === this.selected ? null : row);
      if (row.isParent) this.fold(row, !this.opened.has(row.index));
    };
    const expanded = row.isParent && String(this.opened.has(row.index));
    const attributes = { "data-state": row.state, "aria-level": row.depth + 1, "aria-expanded": expanded };
    return html("tr", { class: "summary-row", ...attributes, click }, label, cells);
  }

  drawFailure(row) {
    const [message, source] = this.data.failure;
    const [headline, ...rest] = message.split("\n");
    const cell = html(
      "td",
      { colspan: this.data.columns.length + 1, style: `--depth: ${row.depth}` },
      html("div", {}, headline),
      html("div", {}, rest.join("\n")),
      html("div", { class: "inbook-muted" }, source),
    );
    return html("tr", { class: "summary-failure" }, cell);
  }

  fold(row, isOpen) {
    const others = [...this.opened].filter((index) => index !== row.index);
    share(this.model, "_opened", isOpen ? [...others, row.index] : others);
  }

  select(row) {
    share(this.model, "selection", row?.selection ?? null);
  }

  onKey(event) {
    const row = this.selected;
    const step = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity }[event.key];
    if (step) {
      const shown = [...this.elements.keys()];
      this.select(this.rows[shown[clamp(shown.indexOf(row?.index) + step, 0, shown.length - 1)]]);
    } else if (event.key === "ArrowRight" && row) {
      if (row.isParent) this.fold(row, true);
    } else if (event.key === "ArrowLeft" && row) {
      if (this.opened.has(row.index)) this.fold(row, false);
      else this.select(this.rows[row.parent ?? 0]);
    } else if (event.key === "Escape") {
      this.select(null);
    } else return;
    event.preventDefault();
    this.elements.get(this.selected?.index)?.scrollIntoView({ block: "nearest" });
  }

  showSelection() {
    const key = summaryKey(this.model.get("selection"));
    const row = (this.selected = this.rows.find((each) => summaryKey(each.selection) === key));
    this.elements.forEach((element, index) => element.setAttribute("aria-selected", index === row?.index));
    const muted = (text) => html("span", { class: "inbook-muted" }, text);
    if (!row) return this.details.replaceChildren(muted(`Click a row for its details. ${this.data.hint}`));
    const { layer, kind } = row.selection;
    const [inputs, outputs] = row.shapes;
    this.details.replaceChildren(
      html("div", {}, html("b", {}, layer), layer && " ", html("code", {}, `${kind}(${row.settings})`)),
      html(
        "div",
        { class: "summary-facts" },
        inputs && html("span", {}, muted("takes "), inputs),
        outputs && html("span", {}, muted("gives "), outputs),
        row.held.map(([name, shape, facts]) => html("span", {}, muted(`${name} `), shape, facts && ` (${facts})`)),
      ),
    );
  }

  // The failure may be far down a long table, whose height is unknown until the host has put it on the page.
  revealFailure() {
    const failure = this.body.querySelector(".summary-failure");
    if (failure) this.scroller.scrollTop = failure.offsetTop - this.scroller.clientHeight / 2;
  }
}

function render({ model, el }) {
  const view = new SummaryView(model, el);
  const listeners = Object.entries({
    "change:_opened": () => view.drawRows(),
    "change:selection": () => view.showSelection(),
  });
  listeners.forEach(([event, listener]) => model.on(event, listener));
  view.drawRows();
  const watcher = new ResizeObserver(() => {
    if (!view.scroller.clientHeight) return;
    view.revealFailure();
    watcher.disconnect();
  });
  watcher.observe(view.scroller);
  return () => {
    watcher.disconnect();
    listeners.forEach(([event, listener]) => model.off(event, listener));
  };
}

export default { render };
