// Tiles, a chart, and tables whose rows light its blocks. The words come ready-made; see panel/parts.py.
import { choices, clamp, html, mount, share } from "./common.js";
import { BlockChart } from "./panel_chart.js";

const isSelected = (row, selection) =>
  selection && Object.entries(row.selection).every(([name, value]) => String(selection[name]) === String(value));

// `trait` is the one that names the table on show.
export class Panel {
  constructor(model, host, data, kind, trait) {
    Object.assign(this, { model, data, trait });
    const tile = ([figure, title, detail]) =>
      html("div", { class: "panel-tile" }, html("b", {}, figure), ` ${title}`, html("div", {}, detail));
    const element = mount(host, kind);
    element.classList.add("inbook-panel");
    element.append(
      html("div", { class: "inbook-bar" }, data.tiles.map(tile)),
      ...data.notes.map((note) => html("p", { class: "inbook-note" }, note)),
    );
    if (!data.chart) return;
    this.chart = new BlockChart(data.chart, (block) => this.pick(block));
    const labels = Object.fromEntries(Object.entries(data.tables).map(([name, table]) => [name, table.label]));
    this.tabs = choices("Table", labels, (name) => share(model, trait, name));
    this.scroller = html("div", { class: "panel-scroller", tabindex: 0, keydown: (event) => this.onKey(event) });
    this.details = html("div", { class: "panel-details" });
    element.append(this.chart.element, html("div", { class: "inbook-bar" }, this.tabs), this.scroller, this.details);
    this.listeners = [
      [`change:${trait}`, () => this.showTable()],
      ["change:selection", () => this.showSelection()],
    ];
    this.listeners.forEach(([event, listener]) => model.on(event, listener));
    this.showTable();
  }

  close() {
    this.chart?.close();
    this.listeners?.forEach(([event, listener]) => this.model.off(event, listener));
  }

  showTable(sortedBy = null) {
    const name = this.model.get(this.trait);
    const table = (this.table = this.data.tables[name]);
    const { heading, headings, words, spare, left_out } = table;
    this.rows = sortedBy === null ? table.rows : [...table.rows].sort((a, b) => b.order[sortedBy] - a.order[sortedBy]);
    const hasBars = this.rows.some((row) => row.bar.length);
    const columns = [...headings.keys()].filter((at) => this.rows.some((row) => row.cells[at]));
    const look = (at) => ({ class: `${at < words ? "words" : "figure"} ${spare.includes(at) ? "spare" : ""}` });
    const head = (at) => {
      const sorting = { click: () => this.showTable(at), "aria-sort": at === sortedBy ? "descending" : "none" };
      return html("th", { ...look(at), ...(this.rows[0].order.length ? sorting : {}) }, headings[at]);
    };
    const piece = ([tone, part]) => html("i", { "data-tone": tone, style: `width: ${100 * part}%` });
    const line = (row) =>
      html(
        "tr",
        { click: () => this.select(row === this.selected ? null : row) },
        html("td", { class: "name" }, this.nameOf(row)),
        hasBars && html("td", { class: "bar" }, html("div", {}, row.bar.map(piece))),
        columns.map((at) => html("td", look(at), row.cells[at])),
      );
    this.lines = new Map(this.rows.map((row) => [row, line(row)]));
    const rest = left_out ? `… ${left_out.toLocaleString("en")} more` : !this.rows.length && "None";
    this.scroller.replaceChildren(
      html(
        "table",
        { class: table.is_code && "code", role: "grid", "aria-label": table.label },
        html("thead", {}, html("tr", {}, html("th", {}, heading), hasBars && html("th"), columns.map(head))),
        html("tbody", {}, [...this.lines.values()]),
        rest && html("tfoot", {}, html("tr", {}, html("td", { class: "inbook-muted" }, rest))),
      ),
    );
    this.scroller.scrollTop = 0;
    this.tabs.press(name);
    this.showSelection();
  }

  nameOf({ name, detail, tags }) {
    return [
      html("b", {}, name),
      detail && [" ", html(this.table.is_code ? "code" : "span", { class: "inbook-muted" }, detail)],
      tags.map((tag) => [" ", html("span", { class: "panel-tag" }, tag)]),
    ];
  }

  select(row) {
    share(this.model, "selection", row?.selection ?? null);
    const line = this.lines.get(row);
    if (!line) return;
    // scrollIntoView would move the notebook too.
    const { scrollTop, clientHeight } = this.scroller;
    const [top, tall] = [line.offsetTop, line.offsetHeight];
    this.scroller.scrollTop = clamp(scrollTop, top + tall - clientHeight, top - tall - 6);
  }

  pick(block) {
    const row = this.rows.find((each) => each.lit.includes(block));
    this.select(row === this.selected ? null : row);
  }

  onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity }[event.key];
    if (step) this.select(this.rows[clamp(this.rows.indexOf(this.selected) + step, 0, this.rows.length - 1)]);
    else if (event.key === "Escape") this.select(null);
    else return;
    event.preventDefault();
  }

  showSelection() {
    const selection = this.model.get("selection");
    const row = (this.selected = this.rows.find((each) => isSelected(each, selection)));
    this.lines.forEach((line, each) => line.setAttribute("aria-selected", each === row));
    this.chart.light(row?.lit ?? []);
    if (!row) return this.details.replaceChildren(html("span", { class: "inbook-muted" }, this.data.hint));
    const facts = row.facts.map(([label, text]) => [html("span", { class: "inbook-muted" }, label), html("span", {}, text)]);
    this.details.replaceChildren(html("div", {}, this.nameOf(row)), html("div", { class: "panel-facts" }, facts));
  }
}
