// A compiled program as a widget, over its graph if there is one.
import { GraphData } from "./graph_data.js";
import { GraphView } from "./graph_view.js";
import { Panel } from "./panel.js";

function render({ model, el }) {
  const views = [new Panel(model, el, JSON.parse(model.get("_program")), "program", "listing")];
  if (model.get("_data")) {
    const { layout, figures } = JSON.parse(model.get("_data"));
    views.push(new GraphView(model, el, new GraphData(layout, figures, model.get("_buffer"))));
  }
  return () => views.forEach((view) => view.close());
}

export default { render };
