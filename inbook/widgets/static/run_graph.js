// The graph view, as it was at a sampled step.
import { html } from "./common.js";
import { GraphData } from "./graph_data.js";
import { GraphView } from "./graph_view.js";

const SURROUNDINGS = 160;

// What the graph view needs of a widget's model.
class LocalModel extends EventTarget {
  state = { color_by: "gradient", selection: null };
  get = (name) => this.state[name];
  on = (event, listener) => this.addEventListener(event, listener);
  off = (event, listener) => this.removeEventListener(event, listener);
  save_changes() {}

  set(name, value) {
    this.state[name] = value;
    this.dispatchEvent(new Event(`change:${name}`));
  }
}

export class GraphPanel {
  view = null;
  shown = null; // the number of the sample
  wanted = null; // a vertex to go to, once its graph is here

  constructor(data, onSelect) {
    this.data = data;
    this.model = new LocalModel();
    this.model.on("change:selection", onSelect);
    this.host = html("div");
    this.note = html("div", { class: "run-remark" });
    this.element = html("div", { class: "run-graph" }, this.host, this.note);
  }

  get selection() {
    return this.host.hidden ? null : this.model.get("selection");
  }

  draw(sample) {
    if (sample?.number !== this.shown || !sample.hasGraph) this.#load(sample);
    if (this.host.hidden) return;
    this.view.resize();
    const vertex = this.view.data.vertices[this.wanted];
    this.wanted = null;
    if (vertex && (vertex.op >= 0 || vertex.outputs[0].users.length)) this.#reveal(vertex);
  }

  // With its neighbours around it, and within the window.
  #reveal(vertex) {
    const { view } = this;
    view.goTo(vertex);
    const frame = view.frame(view.selected);
    view.camera.reveal({ ...frame, y: frame.y - SURROUNDINGS, height: frame.height + 2 * SURROUNDINGS });
    view.camera.settle();
    view.drawing.querySelector(".selected").scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #load(sample) {
    const graph = sample && this.data.graphOf(sample);
    this.host.hidden = !graph;
    this.shown = graph ? sample.number : null;
    if (!graph) {
      const absent = sample?.hasGraph ? "This step's graph is on its way." : "This step's graph was not kept. Try a step nearby.";
      return this.note.replaceChildren(sample ? absent : "No step has been sampled yet.");
    }
    this.note.replaceChildren(graph.notes.join(" "));
    if (graph.layout === this.layout) return this.view.refill(graph.figures, graph.buffer);
    this.close();
    const { opened, ...layout } = graph.readLayout();
    Object.assign(this.model.state, { _opened: opened, selection: null });
    if (!graph.figures.canStep) this.model.state.color_by = "activation";
    this.layout = graph.layout;
    this.view = new GraphView(this.model, this.host, new GraphData(layout, graph.figures, graph.buffer));
  }

  close() {
    this.view?.close();
    this.host.replaceChildren();
  }
}
