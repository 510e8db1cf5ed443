// Stepping through the backward pass. An address that ends in #3 opens the third step.

let current = 0; // the position on the tape of the entry that is shown
let turn = 0; // the latest step that was shown

const listed = (items) => new Intl.ListFormat("en").format(items.length > 4 ? [...items.slice(0, 3), `${items.length - 3} more`] : items);

// Where this entry's gradient came from, and where it goes.
function story(position) {
  if (turnOf[position] === Infinity) return "No gradient reaches this entry, so backward passes it by.";
  const users = wires.filter(([from, to]) => from === position && turnOf[to] < Infinity).map(([, to]) => tape.nodes[to].op);
  const sent = tape.nodes[position].inputs.filter((port) => "gradient" in port);
  const earlier = sent.filter((port) => "from" in port).map((port) => tape.nodes[port.from].op);
  const leaves = [...new Set(sent.filter((port) => "leaf" in port).map((port) => (port.name ? `${port.name}.grad` : "a leaf's .grad")))];
  const source = users.length > 1 ? `The result has ${users.length} users, so g is the sum of what ${listed(users)} sent.`
    : users.length ? `The gradient g arrives from ${users[0]}.`
    : turnOf[position] === 0 ? "Backward starts here: g is the gradient of the loss with respect to itself."
    : "The gradient g arrives from outside this tape.";
  const effects = [earlier.length && `sends a gradient on to ${listed(earlier)}`, leaves.length && `adds to ${listed(leaves)}`];
  const { isElementwise, outputs } = tape.nodes[position], shape = (port) => shapeOf(tape.tensors[port.value]);
  const sums = sent.filter((port) => isElementwise && shape(port) !== shape(outputs[0]))
    .map((port) => ` ${port.symbol} was broadcast, so d${port.symbol} is summed back to its shape.`);
  return `${source} The rule ${effects.filter(Boolean).join(", and ") || "passes nothing on"}.${sums.join("")}`;
}

function describe(position, isReached) {
  const node = tape.nodes[position], level = revealedAt(position);
  const place = [node.caption, node.partOf && `part of ${node.partOf}`, node.module && `in ${node.module}`, node.arguments];
  const backward = isReached && `backward ${duration(node.backward)}`;
  byId("op").textContent = node.op;
  byId("place").textContent = byId("place").title = place.filter(Boolean).join("  ·  ");
  byId("cost").textContent = [`forward ${duration(node.forward)}`, backward, `saved ${bytes(node.saved)}`].filter(Boolean).join(" · ");
  byId("source").textContent = node.source;
  byId("code").textContent = node.code;
  byId("rule").replaceChildren(...(level >= RULE ? clausesOf(node) : ["?"]).map((clause) => html("span", {}, clause)));
  byId("renamed").textContent = level >= RULE ? renamedRule(node) : "";
  byId("reveal").hidden = level >= GRADIENTS;
  byId("reveal").textContent = level < RULE ? "Show the rule" : "Show the gradients";
  byId("found").replaceChildren(...marksAt(position).map(({ kind, text }) => html("p", {}, html("b", {}, kind), text)));
  byId("here").hidden = !byId("renamed").textContent;
  drawTensors(node, isReached, level >= GRADIENTS);
}

function select(position) {
  current = position;
  const isReached = turnOf[position] < Infinity;
  if (isReached) turn = turnOf[position];
  byId("progress").textContent = isReached ? `Step ${turn + 1} of ${tape.order.length}` : "Not reached";
  byId("slider").value = turn + 1;
  byId("back").disabled = turn <= 0;
  byId("forward").disabled = turn >= tape.order.length - 1;
  describe(position, isReached);
  byId("story").textContent = revealedAt(position) >= RULE ? story(position) : "Work out the gradient of each input from g, then check.";
  reveal(position);
  drawGraph(position);
  drawSizes(position);
  markCost(tape.nodes[position].op);
}

function goTo(step) {
  select(tape.order[Math.max(0, Math.min(step, tape.order.length - 1))] ?? tape.nodes.length - 1);
}

function revealMore() {
  revealed.set(current, revealedAt(current) + 1);
  select(current);
}

function listMarks() {
  byId("marks").hidden = !tape.marks.length;
  for (const { at, kind, text } of tape.marks) {
    const button = html("button", { title: text }, html("b", {}, kind), `${tape.nodes[at].op}, ${tape.nodes[at].source}`);
    button.addEventListener("click", () => select(at));
    byId("marks").append(button);
  }
}

function start() {
  listMarks();
  byId("reveal").addEventListener("click", revealMore);
  layOut();
  measureGradients();
  drawCosts();
  byId("slider").max = tape.order.length;
  byId("slider").addEventListener("input", (event) => goTo(event.target.value - 1));
  byId("back").addEventListener("click", () => goTo(turn - 1));
  byId("forward").addEventListener("click", () => goTo(turn + 1));
  byId("scroller").addEventListener("scroll", () => drawGraph(current));
  window.addEventListener("resize", () => select(current));
  document.addEventListener("keydown", (event) => {
    const steps = { ArrowRight: turn + 1, ArrowUp: turn + 1, ArrowLeft: turn - 1, ArrowDown: turn - 1, Home: 0, End: Infinity };
    if ([" ", "Enter"].includes(event.key) && tape.quiz && !event.target.closest("button")) return event.preventDefault(), revealMore();
    if (!(event.key in steps) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    goTo(steps[event.key]);
  });
  goTo((parseInt(location.hash.slice(1)) || 1) - 1);
}

const notice = tape.nodes.length ? tape.failure : "The tape is empty: no recorded op had an input that requires a gradient.";
byId("failure").hidden = !notice;
byId("failure").textContent = notice ?? "";
if (tape.nodes.length) start();
