// The report's words and tables. Users' text only ever goes into textContent.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const unique = (values) => [...new Set(values)];
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nats = (value) => value.toFixed(value !== 0 && Math.abs(value) < 0.001 ? 5 : 3);
const records = (table) => table.rows.map((row) => Object.fromEntries(table.columns.map((name, at) => [name, row[at]])));

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function table(columns, rows) {
  const line = (tag, values) => element("tr", ...values.map((value) => element(tag, value ?? "–")));
  const box = element("div", element("table", line("th", columns), ...rows.map((row) => line("td", row))));
  box.className = "scroll";
  return box;
}

function jobCounts() {
  const counts = {};
  for (const byStatus of Object.values(data.jobs).flatMap(Object.values)) {
    for (const [status, count] of Object.entries(byStatus)) counts[status] = (counts[status] ?? 0) + count;
  }
  return counts;
}

function writeOverview() {
  document.title = byId("title").textContent = data.sweeps.name.join(", ");
  const counts = jobCounts();
  const parts = Object.entries(counts).map(([status, count]) => `${count.toLocaleString("en")} ${status}`);
  const unfinished = counts.pending || counts.running ? " The sweep is not finished." : "";
  byId("overview").textContent = `${plural(Math.max(data.cells.length, data.reach.length), "cell")}. Jobs: ${parts.join(", ")}.${unfinished}`;
  byId("warnings").append(...data.warnings.map((text) => element("li", text)));
  byId("notes").append(...[...data.notes, ...data.trials].map((text) => element("li", text)));
}

const bestRows = records(data.best);
const hasManyTexts = unique(data.reach.map((row) => row.data)).length > 1;
const withText = (cell) => (hasManyTexts ? `${cell.label}, on ${cell.data}` : cell.label);

// The headline is about the longest length, on the text that the first figure shows.
function writeAnswer(text) {
  const { name, quantity, isLowerBetter } = data.metric;
  const own = bestRows.filter((row) => row.data === text || row.data === `${text} (fine-tuned)`);
  const row = own.sort((a, b) => b.length - a.length || (isLowerBetter ? 1 : -1) * (a[name] - b[name]))[0];
  if (!row) {
    byId("answer").textContent = text ? `This is the ${quantity} by length. No value is better than another.` : "No cell has all of its seeds yet, so none is ranked.";
    return;
  }
  const lead = `Its lead of ${nats(row.lead ?? 0)} over “${row.runner_up}”`;
  const verdict = row.lead === 0 ? `“${row.runner_up}” does just as well.` : {
    "only cell": "",
    "no winner claimed": `${lead} may be luck: ${row.interval === "none: one seed" ? "one seed is too few" : "there is too little data"} to tell.`,
    "within noise": `${lead} is within the noise${row.comparisons > 1 ? `, once ${Math.round(row.comparisons * 10) / 10} comparisons are allowed for` : ""}.`,
    "lead exceeds noise": `${lead} exceeds the noise${row.interval?.includes("bootstrap") ? " of the text, for these very weights" : " between seeds"}.`,
  }[row.verdict];
  byId("answer").textContent = `${hasManyTexts ? `On ${text}, at` : "At"} length ${row.length}, “${row.best}” has the ${isLowerBetter ? "lowest" : "highest"} ` +
    `${quantity.replace(" (nats)", "")}, ${nats(row[name])}. ${verdict}`;
}

function writeBest() {
  const rows = bestRows;
  byId("best-section").hidden = rows.length === 0;
  const many = unique(rows.map((row) => row.data)).length > 1;
  const lead = (row) => (row.lead === null ? null : nats(row.lead) + (row.lead_low === null ? "" : ` (${nats(row.lead_low)} to ${nats(row.lead_high)})`));
  const finding = (row) => (row.interval?.includes("bootstrap") ? row.verdict.replace("noise", "text noise") : row.verdict);
  const gap = (row) => (row.cost_within_training === null ? null : nats(row.cost_within_training));
  byId("best").append(table(
    [...(many ? ["Text"] : []), "Length", "Best cell", data.metric.quantity, "Best other method", "Lead (95% interval)", "Verdict", "Gap at trained length"],
    rows.map((row) => [...(many ? [row.data] : []), row.length, row.best, nats(row[data.metric.name]), row.runner_up, lead(row), finding(row), gap(row)])));
  const unranked = Math.max(...rows.map((row) => row.unranked));
  byId("best-note").textContent = `Intervals: ${unique(rows.map((row) => row.interval).filter(Boolean)).join("; ") || "none"}. ` +
    "They allow for picking the best of many cells and lengths. The gap is how far the cell falls short of the best one within its trained length." +
    (unranked ? ` Not ranked, for lack of some seeds: up to ${plural(unranked, "cell")} at a length.` : "");
}

function writeChosen() {
  const rows = records(data.chosen);
  byId("chosen-section").hidden = rows.length === 0;
  byId("chosen").append(table(["Method", "Chosen", "Its score", "Candidates"], rows.map((row) => [row.method, row.chosen, nats(row.score), row.candidates])));
}

function writeProblems() {
  const { columns, rows } = data.problems;
  const counts = jobCounts();
  const total = ["failed", "diverged", "skipped", "unsupported"].reduce((sum, status) => sum + (counts[status] ?? 0), 0);
  byId("problems").append(rows.length ? table(columns, rows) : element("p", "No job has failed, diverged or been unsupported."));
  if (total > rows.length) byId("problems").append(element("p", `These are ${rows.length} of ${total}. The view “jobs” of results.db has them all.`));
}

function writeRecipe() {
  const quoted = (word) => (/^[\w.,:=/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  data.sweeps.name.forEach((name, at) => {
    const file = data.sweeps.path[at].split("/").pop();
    const overrides = JSON.parse(data.sweeps.overrides[at]).map((override) => ` --set ${quoted(override)}`).join("");
    const precision = data.sweeps.auto_precision[at];
    byId("reproduce").append(
      element("p", `With Ropewalk ${data.version}, and this file as ${file}.` +
        (precision === null ? "" : ` In this run, “precision: auto” was ${precision}${data.trials.length ? " unless a trial chose otherwise" : ""}.`)),
      element("pre", `ropewalk run ${quoted(file)}${overrides}`), element("pre", data.sweeps.text[at]));
  });
  for (const { file, source } of records(data.sources)) byId("reproduce").append(element("p", `This is ${file}.`), element("pre", source));
  byId("reproduce").append(table(data.environments.columns, data.environments.rows));
}
