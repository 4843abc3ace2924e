// The graph view as a widget of its own.
import { GraphData } from "./graph_data.js";
import { GraphView } from "./graph_view.js";

function render({ model, el }) {
  const { layout, figures } = JSON.parse(model.get("_data"));
  const view = new GraphView(model, el, new GraphData(layout, figures, model.get("_buffer")));
  return () => view.close();
}

export default { render };
