// What the views share. Users' text only ever becomes text nodes, so it can never be read as markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// An attribute that is a function listens for the event of that name. Children that are false are left out.
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Makes a view's outer element. While it has the focus, the notebook's own shortcuts stay off.
export function mount(host, kind) {
  const view = html("div", { class: `inbook-view inbook-${kind}`, "data-lm-suppress-shortcuts": "true" });
  host.classList.add("inbook-host");
  host.append(view);
  return view;
}

export function share(model, name, value) {
  model.set(name, value);
  model.save_changes();
}

// Buttons of which one is pressed. `options` maps values to labels, and `.press(value)` shows a choice.
export function choices(label, options, choose) {
  const buttons = Object.entries(options).map(([value, text]) =>
    html("button", { "data-value": value, click: () => choose(value) }, text),
  );
  const group = html("div", { class: "inbook-buttons", role: "group", "aria-label": label }, buttons);
  group.press = (value) => buttons.forEach((b) => b.setAttribute("aria-pressed", b.dataset.value === value));
  return group;
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const range = (count) => Array.from({ length: count }, (_, index) => index);
export const formatShape = (shape) => shape.join("×") || "scalar";
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function formatNumber(number, digits = 2) {
  if (!Number.isFinite(number)) return Number.isNaN(number) ? "NaN" : number > 0 ? "inf" : "-inf";
  if (Number.isInteger(number) && Math.abs(number) < 10 ** (digits + 2) && digits > 2) return String(number);
  const [mantissa, exponent] = number.toExponential(digits - 1).split("e").map(Number);
  if (exponent > -3 && exponent <= digits + 1) return String(Number(number.toPrecision(digits)));
  return `${mantissa}e${exponent}`;
}

function inUnits(number, units) {
  let place = 0;
  for (; number >= 999.5 && place < units.length - 1; place++) number /= 1000;
  return `${Number(number.toPrecision(number >= 10 ? 3 : 2))} ${units[place]}`.trim();
}

export const formatBytes = (count) => inUnits(count, ["B", "kB", "MB", "GB", "TB"]);
export const formatSeconds = (seconds) => inUnits(seconds * 1e6, ["µs", "ms", "s"]);
export const formatCount = (count) => inUnits(count, ["", "k", "M", "G", "T"]);

export function inkOn(color) {
  const [red, green, blue] = [1, 3, 5].map((at) => (parseInt(color.slice(at, at + 2), 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 ? "#000" : "#fff";
}

// `scale` is a LogScale from colors.py, and `ramp` its RAMP.
export function sizeColor(size, [low, high], ramp) {
  if (!Number.isFinite(size)) return "#c81e3c";
  if (size === 0) return "#ffd8a3";
  return ramp[Math.round(clamp((Math.log10(size) - low) / (high - low), 0, 1) * (ramp.length - 1))];
}

export function rampLegend(ramp, ticks) {
  const style = `background-image: linear-gradient(to right, ${ramp.join(",")})`;
  return html("div", { class: "inbook-ramp", style }, ticks.map((tick) => html("span", {}, tick)));
}
