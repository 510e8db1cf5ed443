// The data, and small helpers. Text only ever enters the page as text nodes, so names cannot become markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child !== null && child !== false && child !== ""));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

// An element parsed inside <svg> knows the namespace.
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(byId("namespace").namespaceURI, tag), attributes, children);

function short(number) {
  const size = Math.abs(number);
  return size !== 0 && (size < 1e-3 || size >= 1e5) ? number.toExponential(1) : String(Number(number.toPrecision(3)));
}

function inUnits(amount, units) {
  const [size, name] = units.find(([size]) => amount >= size) ?? units.at(-1);
  return `${Number((amount / size).toPrecision(3))} ${name}`;
}

const duration = (seconds) => inUnits(seconds, [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);
const bytes = (count) => inUnits(count, [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]);
const shapeOf = (tensor) => (tensor.shape.length ? tensor.shape.join("×") : "scalar");
const onlyNumber = (tensor) => (tensor?.numbers?.length === 1 ? tensor.numbers[0] : null);
const keepStart = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
const keepEnd = (text, length) => (text.length > length ? "…" + text.slice(1 - length) : text);
