// Turns grids into pixels, for the boxes that are open now. It follows geometry.py, which explains the terms.
import { range } from "./common.js";

const [PADDING, TRACK_GAP, COLUMN_GAP, PORT_GAP] = [14, 16, 44, 22];
const [LABEL_ROOM, CHANNEL, ARROW_ROOM, RETURN_GAP] = [23, 7, 7, 8];
const COLUMN_HEIGHTS = [Infinity, 880, 720, 600];
export const READABLE = 0.85;
const PORT_FRAME = { width: 8, height: 0, axis: 4, ins: [[4, 0]], outs: [[4, 0]] };

const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

function closedFrame(item) {
  const { width, height, inputPorts, leaving } = item;
  const ins = range(inputPorts).map((port) => [width / 2 + (port - item.mainPort) * PORT_GAP, 0]);
  const outs = leaving.map((_, port) => [(width * (port + 0.5)) / leaving.length, height]);
  return { item, isClosed: true, width, height, axis: width / 2, ins, outs, kids: [], wires: [], labels: [] };
}

function columnStarts(breaks, heights, most) {
  const limit = Math.min(most, total(heights) / Math.max(1, Math.ceil(total(heights) / most)) + 70);
  const starts = [0];
  breaks.forEach((row, place) => {
    const upTo = (end) => total(heights.slice(starts.at(-1), end));
    if (upTo(breaks[place + 1]) > limit && upTo(row) > limit / 5) starts.push(row);
  });
  return starts;
}

function openFrame(box, opened, most) {
  const [cells, trunks, channels, breaks] = box.grid;
  const margin = RETURN_GAP * box.returns.length;
  const top = box.parent ? box.height + PADDING / 2 + margin : PADDING;
  const limit = Math.max(most - top - PADDING, 200);
  const frames = cells.map((_, node) => (box.children[node] ? frameOf(box.children[node], opened, limit) : PORT_FRAME));

  const above = channels.map((count) => count && count * CHANNEL + ARROW_ROOM);
  const [below, tallest] = [above.map(() => 0), above.map(() => 0)];
  cells.forEach(([row], node) => {
    const { item, isClosed, height } = frames[node];
    const isLabelled = isClosed && item.leaving.some(([, , label]) => label);
    tallest[row] = Math.max(tallest[row], height);
    below[row] = Math.max(below[row], isLabelled ? LABEL_ROOM : item ? CHANNEL : 0);
  });
  const heights = above.map((room, row) => room + tallest[row] + below[row]);

  const [rowTops, centres, gutters] = [[], [], new Map()];
  let [right, bottom] = [PADDING - COLUMN_GAP, top];
  columnStarts(breaks, heights, limit).forEach((start, column, starts) => {
    const end = starts[column + 1] ?? heights.length;
    const extents = new Map();
    for (const [, , turn, , lane] of trunks) if (lane !== null && turn >= start && turn < end) extents.set(lane, [4, 4]);
    cells.forEach(([row, track], node) => {
      const [{ axis, width }, [before, after]] = [frames[node], extents.get(track) ?? [0, 0]];
      if (row >= start && row < end) extents.set(track, [Math.max(before, axis), Math.max(after, width - axis)]);
    });
    if (start) gutters.set(start, right + COLUMN_GAP / 2);
    const middles = new Map();
    right += COLUMN_GAP - TRACK_GAP;
    for (const [track, [before, after]] of [...extents].sort((a, b) => a[0] - b[0])) {
      middles.set(track, right + TRACK_GAP + before);
      right = middles.get(track) + after;
    }
    let y = top;
    for (let row = start; row < end; y += heights[row++]) [rowTops[row], centres[row]] = [y + above[row], middles];
    bottom = Math.max(bottom, y);
  });

  const corner = (node) => [centres[cells[node][0]].get(cells[node][1]) - frames[node].axis, rowTops[cells[node][0]]];
  const at = (node, port) => corner(node).map((start, way) => start + port[way]);
  const level = (row, channel) => rowTops[row] - above[row] + channel * CHANNEL;
  const [wires, labels] = [[], []];
  for (const [node, port, turn, channel, lane, targets, isTracked] of trunks) {
    const maker = frames[node];
    const start = [at(node, maker.outs[port])];
    let [x, y] = start[0];
    if (maker.isClosed) labels.push({ x, y: y + 13, item: maker.item, output: maker.item.leaving[port] });
    if (gutters.has(turn)) {
      const floor = rowTops[turn - 1] + tallest[turn - 1] + below[turn - 1] + 4;
      start.push([x, floor], [(x = gutters.get(turn)), floor]);
    }
    start.push([x, (y = level(turn, channel))]);
    for (const [user, inlet, lastChannel] of targets) {
      const [frame, row, points] = [frames[user], cells[user][0], [...start]];
      const end = at(user, frame.ins[inlet]);
      if (lane !== null && row > turn) {
        points.push([centres[row].get(lane), y], [centres[row].get(lane), level(row, lastChannel)]);
      }
      let head = frame.isClosed || !(frame.item || box.parent) ? "arrow" : "";
      if (frame.item?.stretched.includes(inlet)) head = "stretched";
      points.push([end[0], points.at(-1)[1]], end);
      wires.push({ points, isTracked, head, maker: maker.item, user: frame.item });
    }
  }

  const ins = range(box.inputPorts).map((port) => at(box.children.length + port, [4, 0]));
  const outs = box.leaving.map((_, port) => at(box.children.length + box.inputPorts + port, [4, 0]));
  [...box.returns].sort((a, b) => outs[b[0]][0] - outs[a[0]][0]).forEach(([exit, entry], turn) => {
    const [gap, [x, y], [backX, backY]] = [(turn + 1) * RETURN_GAP - 2, outs[exit], ins[entry]];
    const side = right + gap + 4;
    const points = [[x, y], [x, y + gap], [side, y + gap], [side, backY - gap], [backX, backY - gap], ins[entry]];
    wires.push({ points, isTracked: true, head: "return" });
  });
  const [width, height] = [Math.max(right + margin + PADDING, box.width), bottom + margin + PADDING - 4];
  const kids = box.children.map((_, node) => [frames[node], ...corner(node)]);
  return { item: box, width, height, axis: centres[0].get(0) ?? width / 2, ins, outs, kids, wires, labels };
}

function frameOf(item, opened, limit) {
  const isOpen = item.children.length && (opened.has(item.id) || !item.parent);
  return isOpen ? openFrame(item, opened, limit) : closedFrame(item);
}

export function bestFrame(root, opened, width, height) {
  const frames = COLUMN_HEIGHTS.map((limit) => frameOf(root, opened, limit));
  const scales = frames.map((frame) => Math.min(1, width / frame.width, height / frame.height));
  const best = Math.max(...scales);
  if (best >= READABLE) return frames[scales.findIndex((scale) => scale >= Math.max(0.97 * best, READABLE))];
  const overflow = (frame) => Math.max(frame.width, width / READABLE);
  return frames.sort((a, b) => overflow(a) - overflow(b) || a.height - b.height)[0];
}

// Every frame, parents first, with its place in the whole drawing.
export function placeFrames(frame, x = 0, y = 0) {
  return [{ ...frame, x, y }, ...frame.kids.flatMap(([kid, left, top]) => placeFrames(kid, x + left, y + top))];
}
