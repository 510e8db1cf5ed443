// The tape as a column of entries inside their modules' boxes. Only what is in view is drawn, so length costs little.

const WIDTH = 382, NODE_LEFT = 156, NODE_WIDTH = 186, PILL_RIGHT = 144, PILL_HEIGHT = 18, MOST_PILLS = 4;
const rows = [], boxes = [], wires = [];

function layOut() {
  // A short tape has room to show its scalars and their gradients.
  const isRoomy = tape.nodes.length <= 9;
  const height = isRoomy ? 46 : 26, gap = isRoomy ? 30 : 11, pitch = isRoomy ? 30 : PILL_HEIGHT + 2;
  const open = [];
  let y = 6;
  const close = (count) => open.splice(open.length - count).reverse().forEach((box) => ((box.bottom = y - gap + 5), (y += 4)));
  tape.nodes.forEach((node, position) => {
    close(node.closes);
    for (const [label, isComposed] of node.opens) {
      open.push({ label, isComposed, depth: open.length, top: y - 3 });
      boxes.push(open.at(-1));
      y += 16;
    }
    const pills = node.inputs.filter((port) => "value" in port && !("from" in port)).slice(0, MOST_PILLS);
    const extent = Math.max(height, pills.length * pitch - 2);
    rows.push({ middle: y + extent / 2, height, pills, pitch, isRoomy });
    y += extent + gap;
    for (const from of new Set(node.inputs.map((port) => port.from))) if (from !== undefined) wires.push([from, position]);
  });
  close(open.length);
  fill(byId("graph"), { width: WIDTH, height: y }, []);
}

const stateOf = (position, current) =>
  position === current ? "current" : turnOf[position] === Infinity ? "unreached" : turnOf[position] < turnOf[current] && turnOf[current] < Infinity ? "done" : "";

function drawBox({ label, isComposed, depth, top, bottom }) {
  const inset = 6 + 5 * Math.min(depth, 5);
  return svg("g", { class: isComposed ? "box composed" : "box" },
    svg("rect", { x: inset, y: top, width: WIDTH - 2 * inset, height: bottom - top, rx: 7 }),
    svg("text", { class: "minor", x: inset + 7, y: top + 9 }, keepEnd(label, 52)));
}

function drawWire([from, to], current) {
  const source = rows[from], target = rows[to], state = stateOf(to, current);
  const isStraight = to === from + 1;
  const x = NODE_LEFT + (isStraight ? NODE_WIDTH / 2 : NODE_WIDTH);
  const y = source.middle + (isStraight ? source.height / 2 : 0);
  const bulge = Math.min(40, 14 + 7 * Math.log2(to - from));
  const d = isStraight
    ? `M${x} ${y}V${target.middle - target.height / 2}`
    : `M${x} ${y}C${x + bulge} ${y} ${x + bulge} ${target.middle} ${x} ${target.middle}`;
  const head = isStraight ? `M${x} ${y}l-5 8h10z` : `M${x} ${y}l8 -4v10z`;
  return svg("g", {}, svg("path", { class: `wire ${from === current && state === "done" ? "arriving" : state}`, d }), state === "current" && svg("path", { class: "head", d: head }));
}

function drawPill(port, module, y, middle, state, showsGradient) {
  const value = tape.tensors[port.value], number = onlyNumber(value), isLeaf = "leaf" in port;
  const hasGradient = isLeaf && (state === "done" || state === "current");
  const slope = hasGradient && showsGradient && onlyNumber(tape.tensors[port.total ?? port.gradient]);
  const label = port.name.startsWith(`${module}.`) && port.name.length > 19 ? port.name.slice(module.length + 1) : port.name;
  const name = number === null ? label || shapeOf(value) : label ? `${keepEnd(label, 8)} = ${number}` : number;
  const left = PILL_RIGHT - 124;
  return svg("g", { class: `pill ${isLeaf ? "trainable" : ""} ${hasGradient ? "done" : ""}` },
    svg("title", {}, `${port.name} ${shapeOf(value)}`),
    svg("path", { class: `wire ${isLeaf ? state : ""}`, d: `M${PILL_RIGHT} ${y}C${NODE_LEFT} ${y} ${PILL_RIGHT} ${middle} ${NODE_LEFT} ${middle}` }),
    svg("rect", { x: left, y: y - PILL_HEIGHT / 2, width: PILL_RIGHT - left, height: PILL_HEIGHT, rx: 9 }),
    svg("text", { class: "name", x: left + 8, y }, keepEnd(name, slope ? 12 : 19)),
    slope && svg("text", { class: "slope", x: PILL_RIGHT - 7, y, "text-anchor": "end" }, short(Number(slope))));
}

function drawBadge(text, right, y) {
  const width = 12 + 5.6 * text.length;
  return svg("g", { class: "badge" },
    svg("rect", { x: right - width, y: y - 8, width, height: 13, rx: 6.5 }),
    svg("text", { x: right - width / 2, y: y - 1.5, "text-anchor": "middle" }, text));
}

function drawNode(position, current) {
  const node = tape.nodes[position], { middle, height, pills, pitch, isRoomy } = rows[position];
  const state = stateOf(position, current), [output] = node.outputs, value = tape.tensors[output.value];
  const [mark] = marksAt(position), showsSlope = state === "current" || (state === "done" && revealedAt(position) >= GRADIENTS);
  const number = onlyNumber(value), slope = showsSlope && onlyNumber(tape.tensors[output.gradient]);
  const left = NODE_LEFT + 9, right = { x: NODE_LEFT + NODE_WIDTH - 9, "text-anchor": "end" };
  const hasTwoLines = isRoomy && number !== null, y = hasTwoLines ? middle - 10 : middle;
  const detail = node.label || (hasTwoLines ? output.name : number ?? shapeOf(value));
  const shape = svg("g", { class: `node ${state} ${mark ? "marked" : ""}` },
    svg("title", {}, `${node.op}, ${node.source}`),
    svg("rect", { x: NODE_LEFT, y: middle - height / 2, width: NODE_WIDTH, height, rx: 6 }),
    svg("text", { class: "op", x: left, y }, keepStart(node.op, Math.max(9, 24 - Math.min(detail.length, 17)))),
    svg("text", { class: "minor", ...right, y }, keepEnd(detail, 17)),
    hasTwoLines && svg("text", { class: "number", x: left, y: middle + 10 }, `= ${number}`),
    hasTwoLines && slope && svg("text", { class: "slope", ...right, y: middle + 10 }, `g = ${slope}`),
    mark && drawBadge(mark.kind, NODE_LEFT + NODE_WIDTH + 4, middle - height / 2));
  shape.addEventListener("click", () => select(position));
  return svg("g", {}, ...pills.map((port, i) => drawPill(port, node.module, middle + (i - (pills.length - 1) / 2) * pitch, middle, state, revealedAt(position) >= GRADIENTS)), shape);
}

function drawGraph(current) {
  const { scrollTop, clientHeight } = byId("scroller");
  const isInView = (top, bottom) => bottom > scrollTop - 200 && top < scrollTop + clientHeight + 200;
  const isShown = (position) => isInView(rows[position].middle, rows[position].middle);
  byId("graph").replaceChildren(
    ...boxes.filter((box) => isInView(box.top, box.bottom)).map(drawBox),
    ...wires.filter((wire) => wire.some(isShown)).slice(0, 500).map((wire) => drawWire(wire, current)),
    ...[...rows.keys()].filter(isShown).map((position) => drawNode(position, current)));
}

function reveal(position) {
  const scroller = byId("scroller"), offset = rows[position].middle - scroller.scrollTop;
  if (offset < 70 || offset > scroller.clientHeight - 40) scroller.scrollTop = rows[position].middle - scroller.clientHeight / 2;
}
