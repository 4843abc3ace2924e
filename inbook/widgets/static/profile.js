// A profile as a widget.
import { Panel } from "./panel.js";

function render({ model, el }) {
  const panel = new Panel(model, el, JSON.parse(model.get("_data")), "profile", "by");
  return () => panel.close();
}

export default { render };
