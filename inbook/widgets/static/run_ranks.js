// A row for each rank, with its time split between computing and communicating.
import { formatNumber, html } from "./common.js";

function inUnits(number, units, first) {
  const power = Math.min(Math.max(Math.floor(Math.log10(number || 1) / 3), first), first + units.length - 1);
  return `${formatNumber(number / 1000 ** power, 3)} ${units[power - first]}`;
}

export function drawRanks(element, ranks) {
  element.hidden = !ranks.length;
  const areOnSeveralHosts = new Set(ranks.map(([, host]) => host)).size > 1;
  const key = (kind, text) => html("span", { class: "inbook-muted" }, html("i", { class: `run-key ${kind}` }), text);
  const heading = [html("span", { class: "inbook-muted" }, "Each step"), html("span"), key("run-c0", "computing"), key("run-c1", "communicating"), html("span", { class: "inbook-muted" }, "sent")];
  const rows = ranks.flatMap(([rank, host, steps, computing, communicating, bytes]) => {
    const part = (kind, seconds) => html("i", { class: kind, style: `flex-grow: ${seconds / (computing + communicating || 1)}` });
    const each = (total, ...units) => html("span", {}, steps ? inUnits(total / steps, ...units) : "");
    return [
      html("span", {}, html("b", {}, `rank ${rank}`), areOnSeveralHosts && html("span", { class: "inbook-muted" }, ` ${host}`)),
      html("span", { class: "run-split" }, part("run-c0", computing), part("run-c1", communicating)),
      each(computing, ["µs", "ms", "s"], -2),
      each(communicating, ["µs", "ms", "s"], -2),
      each(bytes, ["B", "kB", "MB", "GB"], 0),
    ];
  });
  element.replaceChildren(...heading, ...rows);
}
