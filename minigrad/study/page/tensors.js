// The current entry's tensors: numbers when they are few, and otherwise a heat map and a histogram.

const tape = data;
const clausesOf = (node) => node.rule.split(/(?<=[,;] )(?=d\w+ \+?=)/);

// When each node's turn comes in the backward pass; Infinity if no gradient reaches it.
const turnOf = tape.nodes.map(() => Infinity);
tape.order.forEach((position, turn) => (turnOf[position] = turn));

const marksAt = (position) => tape.marks.filter(({ at }) => at === position);

// In a quiz, the reader asks first for an entry's rule and then for its gradients.
const RULE = 1, GRADIENTS = 2, revealed = new Map();
const revealedAt = (position) => (tape.quiz ? revealed.get(position) ?? 0 : GRADIENTS);

const decode = (text) => Int8Array.from(atob(text), (character) => character.charCodeAt(0));
const GAP = -128, NOT_FINITE = -127, MASKED = 127; // see summaries.py

// Blue below zero and red above. The root lets small values show beside large ones.
function colour(share) {
  const strength = Math.abs(share) ** 0.6;
  return (share < 0 ? [33, 102, 172] : [190, 40, 40]).map((end) => Math.round(255 + (end - 255) * strength));
}

const shortened = (text) => (text.includes(".") && !text.endsWith("j") ? short(Number(text)) : text);

function numberGrid(tensor) {
  if (tensor.numbers.length === 0) return html("span", { class: "none" }, "empty");
  if (tensor.numbers.length === 1) return html("span", { class: tensor.bad ? "single bad" : "single" }, tensor.numbers[0]);
  const largest = Math.max(...tensor.numbers.map((text) => Math.abs(Number(text)) || 0)) || 1;
  const cells = tensor.numbers.map((text) =>
    /nan|inf/.test(text)
      ? html("span", { class: "bad" }, text)
      : html("span", { style: `color: var(--ink); background: rgb(${colour((0.2 * Number(text) || 0) / largest)})` }, shortened(text)),
  );
  const columns = tensor.shape.at(-1) <= 6 ? tensor.shape.at(-1) : cells.length % 5 ? 4 : 5;
  return html("div", { class: "numbers", style: `grid-template-columns: repeat(${columns}, auto)` }, ...cells);
}

function heatMap(tensor) {
  const codes = decode(tensor.map), width = tensor.mapWidth, height = codes.length / width;
  const room = byId("tensors").clientWidth < 640 ? 104 : byId("tensors").clientWidth < 860 ? 156 : 210, fit = Math.min(14, room / width, 74 / height), zoom = fit < 2 ? fit : Math.floor(fit);
  const canvas = html("canvas", { width, height, style: `width: ${width * zoom}px; height: ${height * zoom}px` });
  const image = new ImageData(width, height);
  codes.forEach((code, i) => {
    const pixel = code === GAP ? [217, 222, 230] : code === NOT_FINITE ? [230, 0, 200] : code === MASKED ? [88, 96, 110] : colour(code / 126);
    image.data.set([...pixel, 255], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return html("figure", { style: `width: ${room}px` }, canvas, html("figcaption", {}, tensor.caption));
}

function histogram(tensor) {
  const bars = [...decode(tensor.histogram)].map((height, x) => svg("rect", { x, y: 100 - height, width: 0.85, height }));
  const lines = [
    tensor.isComplex && "magnitudes",
    `${short(tensor.low)} to ${short(tensor.high)}`.replaceAll("-", "\u2011"), // a hyphen at which no line breaks
    `RMS ${short(tensor.rms)}`,
    tensor.zeros >= 0.01 && `${Math.round(100 * tensor.zeros)}% zeros`,
    tensor.masked > 0 && `${tensor.masked} are -inf`,
  ];
  return html("div", {},
    svg("svg", { class: "histogram", viewBox: `0 0 ${bars.length} 100`, preserveAspectRatio: "none" }, ...bars),
    ...lines.map((line) => line && html("div", { class: "statistics" }, line)),
    tensor.bad > 0 && html("div", { class: "statistics bad" }, `${tensor.bad} NaN or inf`));
}

function picture(index) {
  const tensor = tape.tensors[index];
  return tensor.numbers ? [numberGrid(tensor)] : [tensor.map ? heatMap(tensor) : null, histogram(tensor)];
}

// If all of an entry's tensors are single numbers: the formula for one input, with those numbers put in.
function worked(node, symbol) {
  const [result] = node.outputs;
  const named = [["g", result.gradient], ["y", result.value], ...node.inputs.map((port) => [port.symbol, port.value])];
  const numbers = new Map(named.map(([name, index]) => [name, onlyNumber(tape.tensors[index])]));
  const formula = clausesOf(node).find((clause) => clause.startsWith(`d${symbol} = `))?.replace(/^\w+ = |[,;] $/g, "");
  if (!formula || [...numbers.values()].includes(null)) return null;
  const filled = formula.replace(/\b[a-z]\b/gi, (name) => numbers.get(name)?.replace(/^-.*/, "($&)") ?? name);
  return html("span", { class: "worked" }, `= ${formula}${formula === "g" ? "" : ` = ${filled}`}`);
}

function tensorRow(port, symbol, gradientSymbol, role, whyNone, working = null, isShown = true) {
  const gradient = "gradient" in port
    ? [html("b", {}, gradientSymbol), ...(isShown ? [...picture(port.gradient), working] : [html("span", { class: "single" }, "?")])]
    : [html("span", { class: "none" }, whyNone)];
  return [
    html("div", { class: "who" }, symbol && html("b", {}, symbol), port.name && port.name !== symbol && html("span", {}, symbol ? `is ${port.name}` : port.name),
      html("div", {}, role), html("div", {}, shapeOf(tape.tensors[port.value]))),
    html("div", { class: "cell value" }, ...picture(port.value)),
    html("div", { class: "cell gradient" }, ...gradient),
  ];
}

// The rule in the user's own names, if that is another text: "dp = g, dc = g" for "da = g, db = g".
function renamedRule(node) {
  const ports = [{ symbol: "y", name: node.outputs[0].name }, ...node.inputs];
  const nameOf = (port) => port.name || ("gradient" in port ? "" : onlyNumber(tape.tensors[port.value]));
  const names = new Map(ports.map((port) => [port.symbol, nameOf(port)]));
  const clauses = clausesOf(node).filter((clause) => node.inputs.some((port) => "gradient" in port && clause.startsWith(`d${port.symbol} = `)));
  let isReadable = node.isElementwise;
  const text = clauses.join("").replace(/[,;] $/, "");
  const renamed = text.replace(/\b(d?)([a-dy])\b/g, (_, d, symbol) => {
    const name = names.get(symbol);
    isReadable &&= Boolean(name) && name !== "g" && /^-?\w[\w.+-]*$/.test(name);
    return d + (name?.startsWith("-") ? `(${name})` : name);
  });
  return isReadable && renamed !== text ? renamed : "";
}

// In the order that the gradient travels: in at the results, and out at the inputs.
function drawTensors(node, isReached, showsGradients) {
  const results = node.outputs.flatMap((port) => tensorRow(port, "y", "g", "result", "no gradient arrives"));
  const shown = node.inputs.filter((port) => "value" in port);
  const inputs = shown.flatMap((port) => {
    const role = "from" in port ? `input from ${tape.nodes[port.from].op}` : "leaf" in port ? "input, a leaf" : "input, a constant";
    const whyNone = isReached && ("from" in port || "leaf" in port) ? "none is passed on" : "none is needed";
    return tensorRow(port, port.symbol, port.symbol && `d${port.symbol}`, role, whyNone, worked(node, port.symbol), showsGradients);
  });
  const hidden = node.inputs.length - shown.length;
  byId("tensors").replaceChildren(
    html("div", { class: "column" }),
    html("div", { class: "column value" }, "Value"),
    html("div", { class: "column gradient" }, "Gradient of the loss"),
    ...results, ...inputs,
    hidden ? html("div", { class: "none" }, `and ${hidden} more inputs`) : "");
}
