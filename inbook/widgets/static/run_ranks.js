// A row for each rank, with its time split between computing and communicating.
import { formatBytes, formatSeconds, html } from "./common.js";

export function drawRanks(element, ranks) {
  element.hidden = !ranks.length;
  const areOnSeveralHosts = new Set(ranks.map(([, host]) => host)).size > 1;
  const muted = (...parts) => html("span", { class: "inbook-muted" }, parts);
  const key = (look) => html("i", { class: `run-key ${look}` });
  const heading = [muted("Each step"), muted(), muted(key("run-c4"), "computing"), muted(key("run-c3"), "communicating"), muted("sent")];
  const rows = ranks.flatMap(([rank, host, steps, computing, communicating, bytes]) => {
    const part = (look, seconds) => html("i", { class: look, style: `flex-grow: ${seconds / (computing + communicating || 1)}` });
    const each = (total, format) => html("span", {}, steps > 0 && format(total / steps));
    return [
      html("span", {}, html("b", {}, `rank ${rank}`), areOnSeveralHosts && muted(` ${host}`)),
      html("span", { class: "run-split" }, part("run-c4", computing), part("run-c3", communicating)),
      each(computing, formatSeconds),
      each(communicating, formatSeconds),
      each(bytes, formatBytes),
    ];
  });
  element.replaceChildren(...heading, ...rows);
}
