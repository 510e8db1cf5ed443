// The two charts of the whole pass: how large the gradient is along the tape, and what each kind of op costs.

// [position, log10 of the RMS] of each result's gradient and of each leaf's. A gradient of zero has no place on it.
const resultSizes = [], leafSizes = [];
const badPositions = new Set(); // where a gradient holds NaN or infinity, and so has no size
const layerNames = new Map(); // by position

function measureGradients() {
  const add = (points, position, index) => {
    const { rms, bad, masked } = tape.tensors[index] ?? {};
    if (bad || masked) badPositions.add(position);
    else if (rms > 0) points.push([position, Math.log10(rms)]);
  };
  const leaves = new Map(); // Backward completes a leaf's gradient at its first use.
  tape.nodes.forEach((node, position) => {
    add(resultSizes, position, node.outputs.find((port) => "gradient" in port)?.gradient);
    for (const port of node.inputs) {
      if (!("leaf" in port && "gradient" in port) || leaves.has(port.leaf)) continue;
      leaves.set(port.leaf, position);
      add(leafSizes, position, port.total ?? port.gradient);
      layerNames.set(position, node.module || node.op);
    }
    if (tape.nodes.length <= 9 && !layerNames.has(position)) layerNames.set(position, node.op);
  });
}

function drawSizes(current) {
  const chart = byId("size-chart"), { width, height } = chart.getBoundingClientRect();
  const sizes = [...resultSizes, ...leafSizes].map(([, size]) => size);
  const isHidden = tape.order.some((position) => revealedAt(position) < GRADIENTS);
  const excuse = isHidden ? "This appears once every gradient is shown." : !sizes.length && !badPositions.size && "No gradient differs from zero.";
  if (excuse) return chart.replaceChildren(svg("text", { x: 0, y: 12 }, excuse));
  if (!sizes.length) sizes.push(0);
  const low = Math.floor(sizes.reduce((a, b) => Math.min(a, b))), high = Math.ceil(sizes.reduce((a, b) => Math.max(a, b), low + 1));
  const left = 42, top = badPositions.size ? 26 : 8, bottom = height - 22;
  const x = (position) => left + ((position + 0.5) / tape.nodes.length) * (width - left - 8);
  const y = (size) => bottom - ((size - low) / (high - low)) * (bottom - top);
  const at = ([position, size]) => `${x(position).toFixed(1)} ${y(size).toFixed(1)}`;

  const axes = badPositions.size ? [svg("text", { class: "alarm", x: left - 6, y: 8, "text-anchor": "end" }, "NaN/∞")] : [];
  for (let power = low; power <= high; power += Math.ceil((high - low) / 4)) {
    const label = Math.abs(power) < 3 ? short(10 ** power) : `1e${power}`;
    axes.push(svg("path", { class: "grid", d: `M${left} ${y(power)}H${width}` }));
    axes.push(svg("text", { x: left - 6, y: y(power), "text-anchor": "end" }, label));
  }
  let free = 0;
  for (const [position, name] of layerNames) {
    const label = keepEnd(name, 16), half = 3 * label.length + 3, centre = Math.min(Math.max(x(position), half), width - half);
    if (centre - half < free) continue;
    free = centre + half;
    axes.push(svg("text", { x: centre, y: height - 8, "text-anchor": "middle" }, label));
  }
  chart.replaceChildren(
    ...axes,
    svg("path", { class: "curve", d: resultSizes.map((point, i) => `${i ? "L" : "M"}${at(point)}h0`).join("") }),
    svg("path", { class: "dots", d: leafSizes.map((point) => `M${at(point)}h0`).join("") }),
    svg("rect", { class: "ahead", x: left - 4, y: 0, width: Math.max(0, x(current) - left), height: bottom + 5 }),
    svg("path", { class: "crosses", d: [...badPositions].map((position) => `M${x(position) - 4} 4l8 8m0 -8l-8 8`).join("") }),
    svg("path", { class: "cursor", d: `M${x(current)} 0V${bottom + 5}` }));
}

const costRows = new Map(); // by op

function drawCosts() {
  const totals = new Map();
  for (const node of tape.nodes) {
    const total = totals.get(node.op) ?? { op: node.op, count: 0, forward: 0, backward: 0, saved: 0 };
    total.count += 1;
    for (const key of ["forward", "backward", "saved"]) total[key] += node[key];
    totals.set(node.op, total);
  }
  const time = (total) => total.forward + total.backward;
  const sorted = [...totals.values()].sort((a, b) => time(b) - time(a));
  const bar = (kind, seconds) => html("i", { class: kind, style: `width: ${(100 * seconds) / (time(sorted[0]) || 1)}%` });
  for (const total of sorted) {
    costRows.set(total.op, html("div", { class: "cost" },
      html("span", { title: total.op }, total.op, total.count > 1 && html("small", {}, `×${total.count}`)),
      html("div", { class: "bar" }, bar("value", total.forward), bar("gradient", total.backward)),
      html("span", { class: "amount" }, duration(time(total))),
      html("span", { class: "amount" }, `${bytes(total.saved)} saved`)));
  }
  byId("cost-chart").replaceChildren(...costRows.values());
}

function markCost(op) {
  for (const [name, row] of costRows) row.classList.toggle("current", name === op);
}
