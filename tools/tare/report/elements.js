// Names come from the model, so nothing here parses markup: a string child always becomes a text node.
const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value !== undefined) node.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}

const nameOf = (text) => html("span", {class: "name"}, text || "(no name)");
const quiet = (...children) => html("span", {class: "quiet"}, children);
const pair = (left, ...right) => html("div", {class: "pair"}, left, html("span", {}, right));

// Bars over each other, each as [share, colour].
function meter(...bars) {
  const bar = ([share, colour]) =>
    html("i", {style: `width: ${100 * Math.min(share || 0, 1)}%; background: var(--${colour})`});
  return html("div", {class: "meter"}, bars.map(bar));
}

// The first few items, and a button for more.
function someOf(container, items, count, draw) {
  let shown = 0;
  const button = html("button", {class: "more", click: (event) => (event.stopPropagation(), add(500))});
  function add(more) {
    fill(container, {}, items.slice(shown, shown + more).map(draw));
    shown = Math.min(shown + more, items.length);
    button.textContent = `${whole(items.length - shown)} more`;
    button.hidden = shown === items.length;
  }
  add(count);
  return [container, button];
}

const chipsOf = (names, count) => someOf(html("div", {class: "chips"}), names, count, nameOf);

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit + 1 < units.length; ++unit) value /= base;
  return `${Number(value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2))} ${units[unit]}`;
}

const sizeText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const flopText = (flops) => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const timeText = (ms) => scaled(ms * 1000, 1000, ["\u00b5s", "ms", "s"]);
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
const whole = (number) => number.toLocaleString("en");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const shapeText = (shape) => shape.join("\u00d7") || "scalar";

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((largest, item) => Math.max(largest, of(item)), 0);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
