// The filters, which choose the cells that the figures show.

const finished = data.cells.filter((cell) => cell.points.length > 0);
// Each gives the index of its chosen option.
const choices = {};

function addChoice(name, labels, chosen = 0) {
  const select = element("select", ...labels.map((label) => element("option", label)));
  select.selectedIndex = chosen;
  select.name = name;
  select.onchange = redraw;
  if (labels.length > 1) byId("filters").append(element("label", `${name} `, select));
  return () => select.selectedIndex;
}

function addFilters() {
  // Losses on different texts can't be compared, so the figures show one text at a time.
  const texts = [...new Map(finished.map((cell) => [cell.targets, cell.data]))];
  const text = addChoice("text", texts.map(([, name]) => name));
  const tests = [(cell) => cell.targets === texts[text()][0]];
  data.axes.forEach((name, at) => {
    const offered = unique(finished.map((cell) => cell.values[at])).filter((value) => value !== null);
    if (name === "data" || offered.length < 2) return;
    const chosen = addChoice(name, ["all", ...offered]);
    tests.push((cell) => chosen() === 0 || cell.values[at] === offered[chosen() - 1]);
  });
  const lengths = unique(finished.flatMap((cell) => cell.points.map((point) => point[0]))).sort((a, b) => a - b);
  const counts = [4, 8, 12, 28];
  const count = addChoice("show the best", counts, finished.length <= 12 ? 2 : 1);
  const length = addChoice("at length", lengths, lengths.length - 1);
  Object.assign(choices, { text: () => texts[text()][1], matches: (cell) => tests.every((test) => test(cell)), count: () => counts[count()], length: () => lengths[length()] });
}

function offerSpectra(cells) {
  const offered = cells.filter((cell) => cell.spectrum).slice(0, 100);
  const select = byId("spectrum-cell");
  byId("spectrum-section").hidden = offered.length === 0;
  select.replaceChildren(...offered.map((cell) => element("option", cell.fullLabel)));
  select.onchange = () => drawSpectrum(offered[select.selectedIndex]);
  if (offered.length) select.onchange();
}

function redraw() {
  const length = choices.length();
  const { quantity, isLowerBetter, isAccuracy } = data.metric;
  const rank = (cell) => (pointAt(cell, length) ? pointAt(cell, length)[1] * (isLowerBetter ? 1 : -1) : Number.MAX_VALUE);
  const matching = finished.filter(choices.matches).sort((a, b) => rank(a) - rank(b));
  const shown = bestOf(matching, choices.count());
  writeAnswer(choices.text());
  const intervals = unique(shown.map((cell) => cell.interval).filter(Boolean));
  byId("length-note").textContent =
    (shown.length < matching.length ? `${shown.length} of ${matching.length} matching cells: the baselines, each method's best, and the best of the rest` : plural(shown.length, "matching cell")) +
    `, best first at ${length}.` + (intervals.length ? ` Bars are 95% intervals (${intervals.join("; ")}).` : "") +
    (intervals.some((method) => method.includes("bootstrap")) ? " Cells share their windows, so differences are much surer than such bars suggest." : "") +
    " The camera saves a figure as SVG.";
  drawByLength("length", `${data.metric.name}-by-length`, quantity, shown, isAccuracy ? [-0.03, 1.03] : undefined);
  drawLossByPosition(shown);
  const isMerged = drawHeatMaps(matching, length);
  byId("heat-note").textContent = `The ${quantity} at length ${length}, on one colour scale: lighter is better.` +
    (isMerged ? " Where other axes vary, a square shows its best cell." : "");
  drawTraining(shown);
  offerSpectra(matching);
}

writeOverview();
writeAnswer(finished[0]?.data);
writeBest();
writeChosen();
writeReach();
writeProblems();
writeRecipe();
if (typeof Plotly !== "undefined") data.tasks.forEach(addTask);
if (typeof Plotly === "undefined") {
  byId("figures").replaceChildren(element("p", "There are no figures, because this Ropewalk was built without Plotly."));
  byId("details").hidden = true;
} else if (finished.length === 0) {
  byId("figures").hidden = byId("details").hidden = true;
} else {
  addFilters();
  redraw();
}
