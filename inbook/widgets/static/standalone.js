// Runs a view in a saved page: a model with no kernel behind it. `widget` is the view's own module.
const savedState = JSON.parse(document.getElementById("state").textContent);
for (const [name, value] of Object.entries(savedState)) {
  if (value?.base64 === undefined) continue;
  savedState[name] = new DataView(Uint8Array.from(atob(value.base64), (byte) => byte.charCodeAt(0)).buffer);
}
const savedEvents = new EventTarget();
widget.render({
  el: document.body.appendChild(document.createElement("div")),
  model: {
    get: (name) => savedState[name],
    set(name, value) {
      savedState[name] = value;
      savedEvents.dispatchEvent(new Event(`change:${name}`));
    },
    on: (event, listener) => savedEvents.addEventListener(event, listener),
    off: (event, listener) => savedEvents.removeEventListener(event, listener),
    save_changes() {},
    send() {},
  },
});
