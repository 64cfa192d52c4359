// Reach, and the tasks beside the loss.

function writeReach() {
  const shown = (row, length) => (length === 0 ? "none" : length >= row.longest_tested ? `${length} or more` : length);
  const stated = (key) => unique(data.reach.map((row) => row[key]).filter((value) => value !== null)).join(" or ");
  byId("reach-note").textContent =
    `The loss holds while it, and that of the new positions alone, is at most ${stated("loss_margin")} above the reference: the same model, left as trained, within its ` +
    "trained length (or the cell itself, if the sweep lacks that one). " +
    (stated("retrieval_task") ? `It retrieves while its accuracy on ${stated("retrieval_task")} is at least ${stated("least_accuracy")}. ` : "") +
    "A length counts only if all shorter ones pass.";
  byId("reach").append(table(["Cell", "Nominal length", "Loss holds to", "Retrieves from", "Reference loss"], data.reach.map((row) =>
    [withText(row), row.nominal_length, shown(row, row.loss_length), shown(row, row.retrieval_length), row.reference_loss && nats(row.reference_loss)])));
}

function drawDepthMap(target, task, cell) {
  const depths = cell.parts[0].map(([depth]) => String(depth));
  draw(target, `${task}-by-depth`, [{
    type: "heatmap", x: cell.points.map(([length]) => String(length)), y: depths, z: depths.map((_, at) => cell.parts.map((parts) => parts[at][1])),
    zmin: 0, zmax: 1, colorscale: "Viridis", showscale: false, xgap: 2, ygap: 2, texttemplate: "%{z:.0%}", hoverinfo: "skip",
  }], { title: { text: wrapped(cell.label), font: { size: 13 } }, height: 140 + 24 * depths.length, showlegend: false,
        margin: { t: 60, r: 10, b: 45, l: 60 }, xaxis: axis("length", { type: "category", showgrid: false }),
        yaxis: axis("depth", { type: "category", showgrid: false, autorange: "reversed" }) });
}

function drawEntropy(target, cell) {
  const { x } = cell.layers[0];
  const traces = cell.layers.map((layer, index) => ({ name: `layer ${index}`, mode: "lines", ...layer, ...style(index) }));
  traces.push({ name: "uniform", mode: "lines", x, y: x.map((position) => Math.log(position + 1)), line: { color: "#777", dash: "dot" } });
  draw(target, "entropy-by-position", traces, { xaxis: axis("position"), yaxis: axis("entropy (nats)"), ...trainedLengthMarks([cell], false) });
}

// Shows what the cells wrote at their longest length, which a number alone can hide.
function outputsOf(cells) {
  const ending = (text) => (text.length > 80 ? `…${text.slice(-80)}` : text);
  const rows = cells.flatMap((cell) => cell.outputs.map(({ prompt, expected, output }) =>
    [cell.label, cell.points.at(-1)[0], ending(prompt), expected.slice(0, 200), output.slice(0, 200)]));
  return element("details", element("summary", "Some prompts and outputs"), table(["Cell", "Length", "Prompt", "Expected", "Output"], rows));
}

function addTask({ name, quantity, cells: ranked }) {
  if (ranked.length === 0) return;
  const labelled = ranked.map((cell) => ({ ...cell, label: withText(cell) }));
  const first = name === "entropy" ? [] : bestOf(labelled, 12);
  const cells = [...first, ...labelled.filter((cell) => !first.includes(cell))];
  const perPage = name === "entropy" ? 1 : 12;
  const hasDepths = cells[0].parts[0].length > 0;
  const [title, note] = {
    entropy: ["Attention entropy", "The mean over heads and windows, at the cell's longest length and for its first seed."],
    context_gain: ["Context gain", "How much lower the loss past the trained length is with the whole context than with only the trained length."],
    long_ppl: ["LongPPL", "The perplexity of the tokens that the evaluator predicts well only with a long context. Lower is better."],
  }[name] ?? [`Accuracy: ${name}`, `The share of right answers.${hasDepths ? " Depth 0 is the beginning of the prompt." : ""} Bars are 95% intervals.`];
  const pages = cells.filter((_, index) => index % perPage === 0).map((cell, page) =>
    (perPage === 1 ? cell.label : `${page * perPage + 1} to ${Math.min((page + 1) * perPage, cells.length)}, best first`));
  const select = element("select", ...pages.map((label) => element("option", label)));
  const [text, figure, maps, outputs] = [element("p", note), element("div"), element("div"), element("div")];
  text.className = "note";
  maps.className = "grid";
  byId("tasks").append(element("h2", title), text, ...(pages.length > 1 ? [element("label", "Cells ", select)] : []), figure, maps, outputs);

  select.onchange = () => {
    const shown = cells.slice(select.selectedIndex * perPage, (select.selectedIndex + 1) * perPage);
    if (name === "entropy") return drawEntropy(figure, shown[0]);
    if (!shown[0].outputs) return drawByLength(figure, name, quantity, shown);
    // The report begins with this figure if the sweep has no loss.
    if (name !== data.metric.name) drawByLength(figure, name, quantity, shown, [-0.03, 1.03]);
    outputs.replaceChildren(outputsOf(shown));
    if (!hasDepths) return;
    for (const old of maps.children) Plotly.purge(old);
    maps.replaceChildren(...shown.map(() => element("div")));
    shown.forEach((cell, index) => drawDepthMap(maps.children[index], name, cell));
  };
  select.onchange();
}
