// The monitor's page. Each measure has two charts: every layer over time, and every layer at the chosen step.
// A run has a hue, and its layers go from light to dark.

const runs = data, HUES = [212, 22, 155, 290, 50, 335];
const MEASURES = [
  { key: "spread", title: "Activations", unit: "std", isLog: true },
  { key: "gradient", title: "Gradients", unit: "RMS", isLog: true },
  { key: "inactive", title: "Dead or saturated", unit: "share" },
  { key: "update", title: "Update ÷ weight", unit: "", isLog: true, usual: 1e-3 },
];
const steps = [...new Set(runs.flatMap((run) => run.steps))].sort((a, b) => a - b);
let step = steps.at(-1) ?? 0, chosen = null; // the layer that is picked out

const shade = (r, depth) => `hsl(${HUES[r % HUES.length]} 72% ${Math.round(76 - 52 * depth)}%)`;
const sampleAt = (run) => Math.max(0, run.steps.findLastIndex((at) => at <= step));
const percent = (share) => `${Math.round(100 * share)}%`;

// The vertical axis for some values. On a log scale, zero lies on the floor.
function scaleFor(values, { key, isLog, usual }, top, bottom) {
  const known = [...values, usual ?? null].filter((value) => value !== null && (!isLog || value > 0));
  let low = known.reduce((a, b) => Math.min(a, b), Infinity), high = known.reduce((a, b) => Math.max(a, b), -Infinity);
  if (!known.length) low = high = 1;
  let gap;
  if (key === "inactive") [low, high, gap] = [0, 1, 0.5];
  else if (isLog) {
    [low, high] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
    high = Math.max(high, low + 1);
    gap = Math.ceil((high - low) / 4);
  } else {
    const span = high - low || 1, power = 10 ** Math.floor(Math.log10(span / 3));
    gap = power * [1, 2, 5, 10].find((times) => times * power >= span / 3);
    [low, high] = [Math.floor(low / gap) * gap, Math.max(Math.ceil(high / gap), Math.floor(low / gap) + 1) * gap];
  }
  const place = (level) => bottom - ((Math.max(level, low) - low) / (high - low)) * (bottom - top);
  const label = (level) => (key === "inactive" ? percent(level) : isLog && Math.abs(level) > 2 ? `1e${level}` : short(isLog ? 10 ** level : level));
  const ticks = Array.from({ length: Math.floor((high - low) / gap + 1e-6) + 1 }, (_, i) => high - i * gap);
  return { y: (value) => place(isLog ? Math.log10(value) : value), ticks: ticks.map((level) => [place(level), label(level)]) };
}

// Clears a chart and draws its grid. `labels` are [share of the width, text].
function frame(chart, values, measure, labels) {
  const { width, height } = chart.getBoundingClientRect(), left = 40, right = width - 6, bottom = height - 18;
  const { y, ticks } = scaleFor(values, measure, 8, bottom), x = (share) => left + share * (right - left);
  chart.replaceChildren(
    ...ticks.flatMap(([at, text]) => [svg("path", { class: "grid", d: `M${left} ${at}H${right}` }), svg("text", { x: left - 7, y: at, "text-anchor": "end" }, text)]),
    ...labels.map(([share, text]) => svg("text", { x: x(share), y: height - 6, "text-anchor": share ? "end" : "start" }, text)));
  if (measure.usual) chart.append(svg("path", { class: "usual", d: `M${left} ${y(measure.usual)}H${right}` }));
  return { x, y, bottom };
}

const pathThrough = (points) => points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");

function pointable(element, run, layer, text = "") {
  element.addEventListener("mouseenter", () => (byId("pointed").textContent = `${run.name}: ${layer.name} (${layer.kind}) ${text}`));
  element.addEventListener("click", () => choose(chosen === layer ? null : layer, step));
  return element;
}

// `series` are { run, values, colour, layer }.
function drawOverTime(chart, series, measure) {
  const last = steps.at(-1) || 1;
  const { x, y, bottom } = frame(chart, series.flatMap(({ values }) => values), measure, [[0, "0"], [1, `step ${last}`]]);
  for (const { run, values, colour, layer } of series) {
    const points = values.flatMap((value, i) => (value === null ? [] : [[x(run.steps[i] / last), y(value)]]));
    const state = !layer || !chosen ? "" : layer === chosen ? "chosen" : "dimmed";
    const line = svg("path", { class: `series ${state}`, stroke: colour, d: pathThrough(points) });
    chart.append(layer ? pointable(line, run, layer) : line);
  }
  chart.append(svg("path", { class: "cursor", d: `M${x(step / last)} 0V${bottom}` }));
}

function drawByLayer(chart, series, measure) {
  const names = series.filter(({ run }) => run === runs[0]).map(({ layer }) => keepEnd(layer.name, 14));
  const labels = runs.length > 1 ? [[0, "first layer"], [1, "last"]] : [[0, names[0] ?? ""], [1, names.length > 1 ? names.at(-1) : ""]];
  const { x, y } = frame(chart, series.map(({ run, values }) => values[sampleAt(run)]), measure, labels);
  runs.forEach((run, r) => {
    const own = series.filter((each) => each.run === run).map((each) => ({ ...each, value: each.values[sampleAt(run)] }));
    const shown = own.filter(({ value }) => value !== null);
    chart.append(svg("path", { class: "series", stroke: shade(r, 0.1), d: pathThrough(shown.map(({ depth, value }) => [x(depth), y(value)])) }));
    for (const { depth, value, colour, layer } of shown) {
      const text = measure.key === "inactive" ? percent(value) : short(value);
      const dot = svg("circle", { class: `point ${layer === chosen ? "chosen" : ""}`, cx: x(depth), cy: y(value), r: shown.length > 30 ? 2.5 : 4, fill: colour },
        svg("title", {}, `${layer.name}: ${text}`));
      chart.append(pointable(dot, run, layer, text));
    }
  });
}

function choose(layer, at) {
  [chosen, step] = [layer, at];
  byId("slider").value = steps.findLastIndex((each) => each <= step);
  byId("progress").textContent = `Step ${step}`;
  byId("pointed").textContent = chosen ? `${chosen.name} (${chosen.kind})`
    : "Layers go from light (first) to dark (last). Point at one for its name; click it, or a finding, to follow it.";
  const losses = runs.flatMap((run) => run.loss).filter((loss) => loss !== null);
  const isLog = losses.every((loss) => loss > 0) && Math.max(...losses) > 30 * Math.min(...losses);
  drawOverTime(byId("loss"), runs.map((run, r) => ({ run, values: run.loss, colour: shade(r, 0.6) })), { isLog });
  for (const measure of MEASURES) {
    const series = runs.flatMap((run, r) => {
      const layers = run.layers.filter((layer) => layer[measure.key].some((value) => value !== null));
      return layers.map((layer, i) => {
        const depth = layers.length > 1 ? i / (layers.length - 1) : 0.5;
        return { run, layer, depth, values: layer[measure.key], colour: shade(r, depth) };
      });
    });
    drawOverTime(byId(`${measure.key}-time`), series, measure);
    drawByLayer(byId(`${measure.key}-layer`), series, measure);
  }
}

function findingRows(run, r) {
  const owner = () => runs.length > 1 && html("b", { style: `color: ${shade(r, 0.7)}` }, run.name);
  if (!run.findings.length) return [html("div", { class: "finding" }, owner(), html("span", { class: "kind fine" }, run.steps.length ? "no findings" : "no steps yet"))];
  return run.findings.map((finding) => {
    const row = html("div", { class: "finding", tabindex: 0 }, owner(), html("span", { class: "kind" }, finding.kind), finding.layer && html("b", {}, `in ${finding.layer}`),
      html("span", { class: "place" }, [finding.source, `step ${finding.step}`].filter(Boolean).join(", ")),
      html("span", {}, finding.evidence), html("span", { class: "advice" }, `Try: ${finding.advice}`));
    row.addEventListener("click", () => choose(run.layers.find(({ name }) => name === finding.layer) ?? null, Math.min(finding.step, steps.at(-1) ?? 0)));
    return row;
  });
}

for (const [view, words] of [["time", "by step"], ["layer", "by layer"]])
  for (const { key, title, unit } of MEASURES)
    document.querySelector("main").append(html("section", {}, html("h2", {}, `${title} `, html("small", {}, `${unit} ${words}`)), svg("svg", { id: `${key}-${view}` })));
byId("runs").append(...runs.map((run, r) => html("span", { style: `color: ${shade(r, 0.7)}` }, `━ ${keepStart(run.name, 28)}`)));
byId("findings").append(...runs.flatMap(findingRows));
byId("slider").max = Math.max(0, steps.length - 1);
byId("slider").addEventListener("input", (event) => choose(chosen, steps[event.target.value] ?? 0));
window.addEventListener("resize", () => choose(chosen, step));
choose(null, step);
