// The run view: progress, curves and findings, and under them the layers or the graph at a sampled step.
import { choices, formatNumber, html, mount, share } from "./common.js";
import { withCommas } from "./run_axes.js";
import { CurvePanel } from "./run_curves.js";
import { RunData, nearestTo } from "./run_data.js";
import { GraphPanel } from "./run_graph.js";
import { LayerPanel } from "./run_layers.js";
import { drawRanks } from "./run_ranks.js";

// Findings are replaced as the evidence grows, and this tells which is still the same.
const identityOf = ({ code, layer, line }) => JSON.stringify([code, layer, line]);

function formatDuration(seconds) {
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const [whole, minutes] = [Math.round(seconds), Math.round(seconds / 60)];
  return whole < 3600 ? `${Math.floor(whole / 60)} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

class RunView {
  tab = null;
  curve = null; // the loss whose samples are shown
  pinned = null; // a sample's number; without one, the view follows the latest
  layer = null;
  followed = null; // the identity of a finding

  constructor(model, host) {
    this.model = model;
    const data = (this.data = new RunData(model));
    this.curves = new CurvePanel(data, (step) => this.change({ tab: this.tab ?? "layers", pinned: nearestTo(step, this.samples)?.number ?? null }));
    this.panels = {
      layers: new LayerPanel(data, (sample, layer) => this.change({ pinned: sample.number, layer }), (vertex) => this.locate(vertex)),
      graph: new GraphPanel(data, () => this.tell()),
    };
    this.heading = html("div", { class: "inbook-bar run-heading-bar" });
    this.progress = html("div", { class: "run-progress", role: "progressbar", "aria-label": "Progress" }, html("i"));
    this.findings = html("div", { class: "run-findings", "aria-live": "polite" });
    this.ranks = html("div", { class: "run-ranks" });
    this.element = mount(host, "run");
    const { layers, graph } = this.panels;
    this.element.append(this.heading, this.progress, this.curves.element, this.ranks, this.findings, this.scrubber(), layers.element, graph.element);
  }

  scrubber() {
    this.tabs = choices("Look closer", { layers: "Layers", graph: "Graph" }, (tab) => this.change({ tab: tab === this.tab ? null : tab }));
    this.verdict = html("span", { class: "inbook-muted run-verdict" });
    this.losses = html("select", { "aria-label": "Loss", change: () => this.chooseLoss(this.losses.value) });
    const slide = () => {
      const place = this.slider.valueAsNumber;
      this.change({ pinned: place === this.samples.length - 1 ? null : this.samples[place].number });
    };
    this.slider = html("input", { type: "range", "aria-label": "Sampled step", input: slide });
    this.moment = html("span", { class: "run-moment" });
    this.scrubbing = html("div", { class: "run-scrubbing" }, this.losses, this.slider, this.moment);
    this.bar = html("div", { class: "inbook-bar" }, this.tabs, this.scrubbing, this.verdict);
    return this.bar;
  }

  get samples() {
    const curve = this.curve ?? this.data.samples[0]?.curve;
    return this.data.samples.filter((sample) => sample.curve === curve);
  }

  // While following the latest, one whose graph has arrived is better than one whose graph has not.
  get sample() {
    const { samples } = this;
    const hasArrived = ({ number }) => this.tab === "graph" && this.model.get(`_figures_${number}`);
    return this.data.samples[this.pinned] ?? samples.findLast(hasArrived) ?? samples.at(-1);
  }

  get finding() {
    return this.data.findings.find((each) => identityOf(each) === this.followed) ?? null;
  }

  // What the user does

  change(state) {
    if ("pinned" in state && state.pinned !== this.pinned && !("followed" in state)) this.panels.graph.wanted = null;
    Object.assign(this, state);
    this.draw();
    this.tell();
  }

  tell() {
    const { tab, sample, finding } = this;
    const [layer, node] = [tab === "layers" ? this.panels.layers.layer : null, tab === "graph" ? this.panels.graph.selection : null];
    const step = tab && sample ? sample.step : finding?.step;
    const selection = step === undefined ? null : { step, finding: finding?.code ?? null, layer: layer ?? null, node };
    if (JSON.stringify(selection) !== JSON.stringify(this.model.get("selection"))) share(this.model, "selection", selection);
  }

  chooseLoss(curve) {
    const samples = this.data.samples.filter((sample) => sample.curve === curve);
    this.change({ curve, pinned: this.pinned === null ? null : nearestTo(this.sample.step, samples).number });
  }

  locate(vertex) {
    this.panels.graph.wanted = vertex;
    this.change({ tab: "graph", pinned: this.sample.number, followed: this.followed });
  }

  follow(finding) {
    if (finding === this.finding) return this.change({ followed: null });
    const home = this.data.samples[finding.node?.[0]];
    const sample = home ?? nearestTo(finding.step, this.samples);
    const isLayer = this.data.layers.some(({ name }) => name && name === finding.layer);
    const tab = home?.hasGraph ? "graph" : isLayer ? "layers" : this.tab;
    this.panels.graph.wanted = home?.hasGraph ? finding.node[1] : null;
    this.curves.zoomed = null;
    this.change({ followed: identityOf(finding), tab, curve: sample?.curve, pinned: sample?.number ?? null, layer: isLayer ? finding.layer : this.layer });
  }

  // Drawing

  draw() {
    if (!this.element.clientWidth) return;
    const { data, tab, samples, sample, panels } = this;
    this.drawProgress();
    drawRanks(this.ranks, data.ranks ?? []);
    this.drawFindings();
    this.curves.draw({ chosen: this.finding, cursor: tab && sample ? sample.step : null });
    this.tabs.press(tab);
    this.scrubbing.hidden = !tab || !sample;
    this.verdict.hidden = !this.scrubbing.hidden;
    const advice = data.findings.length ? "Click a finding to see where it is" : data.state === "running" ? "No findings so far" : "No findings";
    this.verdict.textContent = advice;
    const names = [...new Set(data.samples.map(({ curve }) => curve))];
    if (names.length !== this.losses.length) this.losses.replaceChildren(...names.map((name) => html("option", { value: name }, name)));
    this.losses.hidden = names.length < 2;
    if (sample) {
      this.losses.value = sample.curve;
      Object.assign(this.slider, { max: samples.length - 1, value: samples.indexOf(sample) });
      this.moment.replaceChildren(html("b", {}, `step ${withCommas(sample.step)}`), ` loss ${formatNumber(sample.loss, 4)}`);
    }
    for (const [name, panel] of Object.entries(panels)) panel.element.hidden = name !== tab;
    if (tab === "layers") panels.layers.draw(samples, sample, this.layer);
    if (tab === "graph") panels.graph.draw(sample);
  }

  drawProgress() {
    const { title, optimizers, state, steps, plannedSteps, epoch, seconds, recentSpeed } = this.data;
    const isRunning = state === "running";
    const speed = (isRunning && recentSpeed) || (seconds && steps / seconds);
    const fact = (number, ...rest) => html("span", { class: "inbook-muted" }, html("b", {}, number), ...rest);
    const left = isRunning && plannedSteps > steps && steps > 0 && ((plannedSteps - steps) * seconds) / steps;
    const facts = [
      fact(withCommas(steps), plannedSteps && plannedSteps !== steps ? ` of ${withCommas(plannedSteps)} steps` : steps === 1 ? " step" : " steps"),
      epoch && isRunning && fact(`epoch ${epoch[0]}`, `, batch ${epoch[1]}`, epoch[2] ? ` of ${epoch[2]}` : ""),
      speed > 0 && fact(speed < 10 ? formatNumber(speed) : withCommas(speed), " steps/s"),
      fact(formatDuration(seconds), left && `, ${formatDuration(left)} left`),
    ];
    this.heading.replaceChildren(
      html("div", { class: "run-title" }, html("strong", {}, title), html("span", { class: "inbook-muted" }, optimizers)),
      html("div", { class: "run-facts" }, facts, html("span", { class: `run-state ${state}` }, state)),
    );
    const done = plannedSteps ? steps / plannedSteps : epoch?.[2] ? epoch[1] / epoch[2] : 0;
    const percent = isRunning ? Math.min(100 * done, 100) : 0;
    this.progress.setAttribute("aria-valuenow", Math.round(isRunning ? percent : 100));
    this.progress.firstChild.style.width = `${percent}%`;
  }

  // A card outlives the updates, so that it keeps the focus and a click on it is never lost.
  drawFindings() {
    const { findings } = this.data;
    const list = this.findings;
    while (list.children.length > findings.length) list.lastChild.remove();
    findings.forEach((finding, place) => {
      const follow = () => this.follow(this.data.findings[place]);
      const click = () => !String(getSelection()) && follow(); // a line may be selected, to copy it
      const keydown = (event) => ["Enter", " "].includes(event.key) && !event.shiftKey && (event.preventDefault(), follow());
      const card = list.children[place] ?? list.appendChild(html("div", { role: "button", tabindex: 0, click, keydown }));
      card.setAttribute("aria-pressed", finding === this.finding);
      const { severity, code, layer, step, message, line, fix } = finding;
      if (card.content === (card.content = JSON.stringify(finding))) return;
      card.className = `run-finding ${severity}`;
      const parts = [
        html(
          "div",
          { class: "run-what" },
          html("span", { class: "run-severity" }, severity),
          html("span", {}, html("b", {}, code), layer && [" in ", html("b", {}, layer)]),
          html("span", { class: "run-spacer" }),
          html("span", { class: "inbook-muted" }, step > 1 ? `from step ${withCommas(step)}` : "from the start"),
        ),
        html("div", {}, message),
        line && html("div", { class: "run-source" }, html("span", { class: "inbook-muted" }, line[0]), html("code", {}, line[1])),
        fix && html("div", {}, html("b", {}, "Fix "), fix),
      ];
      card.replaceChildren(...parts.filter(Boolean));
    });
  }
}

function render({ model, el }) {
  const view = new RunView(model, el);
  let [frame, width] = [null, 0];
  const redraw = () => {
    frame ??= requestAnimationFrame(() => {
      frame = null;
      view.data.refresh();
      view.draw();
    });
  };
  const watcher = new ResizeObserver(() => width !== (width = view.element.clientWidth) && redraw());
  watcher.observe(view.element);
  model.on("change:_run", redraw);
  return () => {
    watcher.disconnect();
    cancelAnimationFrame(frame);
    model.off("change:_run", redraw);
    view.panels.graph.close();
  };
}

export default { render };
