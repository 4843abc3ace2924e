// Pans and zooms a drawing within its viewport.
import { clamp } from "./common.js";

const ZOOM_RANGE = [0.05, 3];
const MARGIN = 14; // blank, around a drawing
const DRAG_START = 4; // pixels; less is a click

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  size = { width: 1, height: 1 }; // of the drawing

  constructor(viewport, drawing) {
    Object.assign(this, { viewport, drawing });
    viewport.addEventListener("pointerdown", (event) => this.#drag(event));
    viewport.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  get room() {
    return { width: this.viewport.clientWidth, height: this.viewport.clientHeight };
  }

  get fittingScale() {
    return Math.min(this.room.width / this.size.width, this.room.height / this.size.height, 1.15);
  }

  // Some of the drawing always stays in sight.
  moveTo(x, y, scale = this.scale) {
    this.scale = scale;
    this.x = clamp(x, 80 - this.size.width * scale, this.room.width - 80);
    this.y = clamp(y, 60 - this.size.height * scale, this.room.height - 60);
    this.drawing.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${scale})`);
    const beyond = {
      top: -this.y,
      left: -this.x,
      right: this.x + this.size.width * scale - this.room.width,
      bottom: this.y + this.size.height * scale - this.room.height,
    };
    this.viewport.dataset.more = Object.keys(beyond).filter((side) => beyond[side] > MARGIN * scale).join(" ");
  }

  // With `smallest`, a drawing that would be too small to read shows its start instead.
  fit(smallest = ZOOM_RANGE[0]) {
    const scale = Math.max(this.fittingScale, smallest);
    const spare = (side) => Math.max(0, (this.room[side] - this.size[side] * scale) / 2);
    this.moveTo(spare("width"), spare("height"), scale);
  }

  // Leaves no blank margin on one side while the drawing is cut off on the other.
  settle() {
    const along = (at, side) => {
      const spare = this.room[side] - this.size[side] * this.scale;
      return spare > 0 ? spare / 2 : clamp(at, spare, 0);
    };
    this.moveTo(along(this.x, "width"), along(this.y, "height"));
  }

  zoom(factor, x = this.room.width / 2, y = this.room.height / 2) {
    const scale = clamp(this.scale * factor, ...ZOOM_RANGE);
    const ratio = scale / this.scale;
    this.moveTo(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  // Moves as little as will bring a rectangle into sight; its top left corner, if it is too large.
  reveal({ x, y, width, height }) {
    const along = (at, start, length, room) =>
      Math.max(Math.min(at, room - 16 - (start + length) * this.scale), 16 - start * this.scale);
    this.moveTo(along(this.x, x, width, this.room.width), along(this.y, y, height, this.room.height));
  }

  #drag(down) {
    if (down.button !== 0) return;
    const [x, y, listening] = [this.x, this.y, new AbortController()];
    const move = (event) => {
      const [across, along] = [event.clientX - down.clientX, event.clientY - down.clientY];
      if (!this.viewport.hasPointerCapture(down.pointerId) && Math.hypot(across, along) < DRAG_START) return;
      this.viewport.setPointerCapture(down.pointerId); // which also keeps the release from being a click
      this.moveTo(x + across, y + along);
    };
    window.addEventListener("pointermove", move, listening);
    for (const end of ["pointerup", "pointercancel"]) window.addEventListener(end, () => listening.abort(), listening);
  }

  // The wheel alone scrolls the notebook. A trackpad's pinch arrives with ctrlKey.
  #wheel(event) {
    const corner = this.viewport.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      this.zoom(2 ** (-clamp(event.deltaY, -60, 60) / 200), event.clientX - corner.x, event.clientY - corner.y);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.moveTo(this.x - event.deltaX, this.y);
    } else {
      return;
    }
    event.preventDefault();
  }
}
