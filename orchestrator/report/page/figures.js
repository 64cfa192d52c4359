// The report's figures.

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];

// Plotly reads a few HTML tags, and %{...} in a hover template.
const plain = (text) => String(text).replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const wrapped = (text) => (text.match(/.{1,40}(?:\s+|$)|\S{1,40}/gu) ?? []).map(plain).join("<br>");
const pointAt = (cell, length) => cell.points.find((point) => point[0] === length);

function style(number, variant = 0) {
  const color = data.colours[number % data.colours.length];
  return { line: { color, width: 2, dash: DASHES[variant % DASHES.length] }, marker: { color, size: 7, symbol: SYMBOLS[(number + variant) % SYMBOLS.length] } };
}

// A colour stands for a method in every figure, and dashes tell its cells apart. With only one method, its cells differ in colour.
function styleOf(cell, cells) {
  return cell.method < 0 ? style(cells.indexOf(cell)) : style(cell.method, cells.filter((other) => other.method === cell.method).indexOf(cell));
}

// Keeps the baselines, then each method's best cell, and then the best of the rest, in the order of `ranked`.
function bestOf(ranked, count) {
  const leaders = [...new Map(ranked.toReversed().map((cell) => [cell.method, cell])).values()].sort((a, b) => ranked.indexOf(a) - ranked.indexOf(b));
  const kept = new Set([...leaders.filter((cell) => cell.isBaseline), ...ranked.slice(0, 1)]);
  for (const cell of [...leaders, ...ranked]) if (kept.size < count) kept.add(cell);
  return ranked.filter((cell) => kept.has(cell));
}

const axis = (text, more = {}) => ({ title: { text }, gridcolor: "#eee", zeroline: false, showline: true, automargin: true, ...more });

function draw(target, name, traces, layout) {
  Plotly.react(target, traces,
    { height: 420, margin: { t: 30, r: 10, b: 50, l: 60 }, font: { size: 13 }, showlegend: true, hoverlabel: { namelength: -1 }, ...layout },
    { responsive: true, displaylogo: false, displayModeBar: true, toImageButtonOptions: { format: "svg", filename: name },
      modeBarButtons: [["toImage", "resetScale2d"]] });
}

function trainedLengthMarks(cells, isLog) {
  const lengths = unique(cells.map((cell) => cell.trainLength));
  return {
    shapes: lengths.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: "#777", dash: "dot", width: 1.5 } })),
    annotations: lengths.map((x) => ({ x: isLog ? Math.log10(x) : x, yref: "paper", y: 1, yanchor: "bottom", showarrow: false,
      text: `trained at ${x}`, font: { color: "#555" } })),
  };
}

// One length gives no curve, so each cell gets a row with its value written out.
function drawAtOneLength(target, name, quantity, curves, range) {
  const rows = curves.map(({ name: label, y, error_y, marker }) => ({
    name: label, x: y, y: [label], error_x: error_y, marker, mode: "markers+text", texttemplate: "%{x:.3f}", textposition: "top center" }));
  draw(target, name, rows, { height: 130 + 45 * rows.length, showlegend: false, xaxis: axis(quantity, { range }),
    yaxis: axis("", { type: "category", range: [rows.length - 0.5, -0.8] }) });
}

function drawByLength(target, name, quantity, cells, range) {
  const traces = cells.map((cell) => ({
    name: wrapped(cell.label), mode: "lines+markers", ...styleOf(cell, cells), hovertemplate: `%{y:.4f} at %{x}<extra>${wrapped(cell.fullLabel)}</extra>`,
    x: cell.points.map((point) => point[0]), y: cell.points.map((point) => point[1]),
    error_y: { color: styleOf(cell, cells).line.color, thickness: 1, width: 3, symmetric: false,
      array: cell.points.map(([, mean, , high]) => (high === null ? null : high - mean)),
      arrayminus: cell.points.map(([, mean, low]) => (low === null ? null : mean - low)) },
  }));
  const tickvals = unique(traces.flatMap((trace) => trace.x));
  if (tickvals.length === 1) return drawAtOneLength(target, name, `${quantity} at length ${tickvals[0]}`, traces, range);
  draw(target, name, traces, {
    xaxis: axis("length", { type: "log", ...(tickvals.length <= 16 && { tickvals }) }),
    yaxis: axis(quantity, { range }), ...trainedLengthMarks(cells, true) });
}

function drawLossByPosition(cells) {
  const traces = cells.flatMap((cell) =>
    (cell.positions ? { name: wrapped(cell.label), mode: "lines", x: cell.positions.x, y: cell.positions.y, ...styleOf(cell, cells) } : []));
  byId("position-section").hidden = traces.length === 0;
  draw("position", "loss-by-position", traces, { xaxis: axis("position"), yaxis: axis("loss (nats)"), ...trainedLengthMarks(cells, false) });
}

function drawTraining(cells) {
  // Of the cells that share a model, the baseline stands for it.
  const standsFor = (model) => cells.find((cell) => cell.model === model && cell.isBaseline) ?? cells.find((cell) => cell.model === model);
  const models = unique(cells.map((cell) => cell.model).filter(Boolean)).map(standsFor);
  const tracesAt = (length) => models.flatMap((cell) => data.training[cell.model].curves.filter((curve) => curve.length === length).map(({ x, y }) =>
    ({ name: wrapped(data.training[cell.model].label), mode: length === 0 ? "lines" : "lines+markers", x, y, ...styleOf(cell, cells) })));
  byId("training-section").hidden = models.length === 0;
  draw("training", "training", tracesAt(0), { height: 340, xaxis: axis("step"), yaxis: axis("loss of the batch (nats)") });
  for (const old of byId("validation").children) Plotly.purge(old);
  const lengths = unique(models.flatMap((cell) => data.training[cell.model].curves.map((curve) => curve.length))).filter(Boolean).sort((a, b) => a - b);
  byId("validation").replaceChildren(...lengths.map(() => element("div")));
  lengths.forEach((length, at) => draw(byId("validation").children[at], `validation-at-${length}`, tracesAt(length),
    { height: 340, xaxis: axis("step"), yaxis: axis(`validation loss at length ${length}`) }));
}

// Returns whether some square stands for more than one cell.
function drawHeatMaps(cells, length) {
  for (const old of byId("heat").children) Plotly.purge(old);
  byId("heat").replaceChildren();
  const rope = cells.filter((cell) => cell.scaling && pointAt(cell, length));
  // A map of one square says nothing.
  byId("heat-section").hidden = unique(rope.map((cell) => cell.base)).length < 2 && unique(rope.map((cell) => cell.factor).filter(Boolean)).length < 2;
  if (byId("heat-section").hidden) return false;
  const loss = (cell) => pointAt(cell, length)[1];
  const sorted = (values) => unique(values).sort((a, b) => (a === "auto") - (b === "auto") || a - b);
  const bases = sorted(rope.map((cell) => cell.base));
  const losses = sorted(rope.map(loss));
  const scalings = unique(rope.map((cell) => cell.scaling)).sort((a, b) => (b === "none") - (a === "none") || a.localeCompare(b));
  const isWide = unique(rope.map((cell) => cell.factor)).length > 8;
  byId("heat").className = isWide ? "" : "grid";
  const boxes = scalings.map(() => byId("heat").appendChild(element("div")));
  let isMerged = false;
  scalings.forEach((scaling, at) => {
    const own = rope.filter((cell) => cell.scaling === scaling);
    const factors = sorted(own.map((cell) => cell.factor));
    const squares = bases.map((base) => factors.map((factor) => own.filter((cell) => cell.base === base && cell.factor === factor)));
    isMerged ||= squares.flat().some((square) => square.length > 1);
    draw(boxes[at], `base-by-factor-${scaling}`, [{
      type: "heatmap", x: factors.map((factor) => String(factor ?? "–")), y: bases.map(String),
      z: squares.map((row) => row.map((square) => (square.length ? loss(square[0]) : null))),
      text: squares.map((row) => row.map((square) => plain(square[0]?.fullLabel ?? ""))),
      zmin: losses[0], zmax: losses.at(-1) + 1e-9, colorscale: "Viridis", reversescale: data.metric.isLowerBetter, showscale: false, xgap: 2, ygap: 2,
      texttemplate: "%{z:.2f}", hovertemplate: "%{text}<br>%{z:.4f}<extra></extra>", hoverongaps: false,
    }], {
      title: { text: scaling, font: { size: 15 } }, height: 110 + 30 * Math.max(bases.length, 2), showlegend: false, margin: { t: 35, r: 10, b: 45, l: 60 },
      xaxis: axis("factor", { type: "category", showgrid: false }), yaxis: axis("base", { type: "category", showgrid: false }) });
  });
  return isMerged;
}

function drawSpectrum(cell) {
  const { pairs, decay } = data.spectra[cell.spectrum];
  const length = cell.positions.length;
  const unseen = pairs.pair.filter((pair) => pairs.unseen_angles[pair]);
  byId("spectrum-note").textContent = `At length ${length}, ${unseen.length} of ${plural(pairs.pair.length, "pair")} meet angles that they never saw in training.` +
    (cell.isBf16 ? " Ropewalk computes angles in float64; the last figure shows what bf16 would do to them." : "");
  const small = { height: 340, legend: { orientation: "h", y: -0.25 } };
  const log = { type: "log", dtick: 1, exponentformat: "power" };
  draw("wavelengths", "wavelengths", [
    { name: "trained", x: pairs.pair, y: pairs.wavelength, mode: "lines", ...style(0) },
    { name: "scaled", x: pairs.pair, y: pairs.scaled_wavelength, mode: "lines", line: { ...style(1).line, dash: "dash" } },
    { name: "unseen angles", x: unseen, y: unseen.map((pair) => pairs.scaled_wavelength[pair]), mode: "markers", ...style(6) },
    { name: "trained length", x: [0, pairs.pair.at(-1)], y: [cell.trainLength, cell.trainLength], mode: "lines", line: { color: "#777", dash: "dot" } },
  ], { ...small, xaxis: axis("pair"), yaxis: axis("wavelength (tokens)", log) });
  draw("decay", "decay", [
    { name: "trained", x: decay.distance, y: decay.decay, mode: "lines", ...style(0) },
    { name: "scaled", x: decay.distance, y: decay.scaled_decay, mode: "lines", line: { ...style(1).line, dash: "dash" } },
  ], { ...small, xaxis: axis("distance"), yaxis: axis("bound on a logit", { rangemode: "tozero" }) });
  byId("rounding").hidden = !cell.isBf16;
  if (!cell.isBf16) return;
  draw("rounding", "bf16-error", [{ name: `at position ${length - 1}`, type: "bar", x: pairs.pair, y: pairs.bf16_error, marker: { color: data.colours[0] } }],
    { ...small, xaxis: axis("pair"), yaxis: axis("angle error in bf16 (radians)") });
}
