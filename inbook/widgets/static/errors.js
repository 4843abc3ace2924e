// A shape error: the operands' dimensions in columns. Choosing a mend shows the columns as they would be.

import { html, mount, share } from "./common.js";

function rowOfSizes(row, place, source, marked) {
  const line = `grid-row: ${place + 2}`;
  const tiles = row.tiles.map((tile, at) => {
    const state = tile?.state ?? (marked.includes(at) ? "missing" : "absent");
    const style = `${line}; grid-column: ${at + 2}`;
    return html("div", { class: `inbook-error-tile ${state}`, style }, tile?.text);
  });
  const role = source.role && html("span", { class: "inbook-muted" }, source.role);
  return [
    html("div", { class: "inbook-error-name", style: line }, html("strong", {}, source.title), role),
    tiles,
    html("div", { class: "inbook-error-count", style: `${line}; grid-column: -2` }, row.note),
  ];
}

function gridOfSizes({ heads, rows, marked }, sources, sign) {
  const columns = [...heads, ...(rows[0].note ? [""] : [])].map((head, at) => {
    const isMarked = marked.includes(at) || at === heads.length;
    const style = `grid-row: 1 / -1; grid-column: ${at + 2}`;
    const kind = `inbook-error-column ${isMarked ? "marked" : ""}`;
    return html("div", { class: kind, style }, html("span", {}, head), html("b", {}, isMarked && sign));
  });
  const style = `grid-template: 24px repeat(${rows.length}, 48px) 22px / repeat(${heads.length + 2}, max-content)`;
  const sizes = rows.map((row, place) => rowOfSizes(row, place, sources[row.name], marked));
  return html("div", { class: "inbook-error-grid", style }, columns, sizes);
}

function originOfRow({ title, origin, code }) {
  return html(
    "div",
    { class: origin ? "" : "none" },
    html("span", { class: "inbook-muted", title: origin }, html("strong", {}, `${title} `), origin),
    html("code", { title: code }, code),
  );
}

function renderError({ model, el }) {
  const { headline, layer, sources, grid, mends } = JSON.parse(model.get("_data"));
  const body = html("div", { class: "inbook-error-body" });
  const rule = html("p", { class: "inbook-muted", "aria-live": "polite" });
  const chosen = () => mends.find(({ code }) => code === model.get("selection")?.code);
  const buttons = mends.map((mend) => {
    const click = () => share(model, "selection", mend === chosen() ? null : { code: mend.code, why: mend.why });
    return html("button", { click, title: "Show the shapes after this change" }, "Preview");
  });

  function draw() {
    const mend = chosen();
    const shown = mend?.grid ?? grid;
    const sizes = gridOfSizes(shown, sources, mend ? "✓" : "≠");
    const origins = shown.rows.map(({ name }) => originOfRow(sources[name]));
    body.classList.toggle("mended", Boolean(mend));
    body.replaceChildren(sizes, html("div", { class: "inbook-error-origins" }, origins));
    rule.textContent = mend ? `With ${mend.code}, the shapes fit.` : grid.rule;
    buttons.forEach((button, place) => button.setAttribute("aria-pressed", mends[place] === mend));
  }

  const advice = mends.map(({ code, why }, place) =>
    html(
      "li",
      {},
      html("strong", {}, place ? "Or" : "Try"),
      html("div", {}, html("code", {}, code), html("span", { class: "inbook-muted" }, why)),
      buttons[place],
    ),
  );
  const where = layer && html("span", { class: "inbook-muted" }, layer);
  mount(el, "error").append(
    html("div", { class: "inbook-bar" }, html("strong", {}, headline), where),
    body,
    rule,
    html("ul", { hidden: !mends.length }, advice),
  );
  draw();
  model.on("change:selection", draw);
  return () => model.off("change:selection", draw);
}

export default { render: renderError };
