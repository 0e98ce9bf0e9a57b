"use strict";
// Everything from the results goes into the page as text nodes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const FAULTS = ["fail", "hang", "crash", "flaky", "broken"];
const LOOKS = {
  pass: ["✓", "pass"],
  fail: ["✕", "fails; overall, at least one fault is silent"],
  loud: ["!", "overall: these faults raise; those of features may be silent"],
  hang: ["‖", "hang"],
  crash: ["↯", "crash"],
  broken: ["⊗", "broken: does not import"],
  flaky: ["≈", "flaky: repeats disagree"],
  skipped: ["»", "skipped: these devices cannot answer"],
  unsupported: ["–", "unsupported by this version"],
  unresolvable: ["⊘", "unresolvable: cannot be installed together"],
  error: ["?", "error: no verdict"],
  reported: ["⚑", "reported by a user, not measured"],
  untested: ["·", "untested"],
};

const rowName = (row) => (data.rows[row][0] === "keras" ? "" : "tf-keras ") + data.rows[row][1];
const rowNames = data.rows.map((_, row) => rowName(row));
// A column of another backend has that backend's name in its own.
const isTensorFlow = (name) => !name.includes(" ");
const columnName = (name) => (isTensorFlow(name) ? `TensorFlow ${name}` : name);
const usualColumns = data.columns.map((_, column) => column).filter((column) => isTensorFlow(data.columns[column]) || !data.columns.some(isTensorFlow));
const cellsAt = new Map();
const counts = new Set();
for (const [row, column, probe, kind, replicas, outcome, forced, signature, ...details] of data.cells) {
  const key = `${row} ${column}`;
  if (!cellsAt.has(key)) cellsAt.set(key, []);
  cellsAt.get(key).push({
    row, column, replicas, forced, details,
    probe: data.probes[probe],
    kind: data.kinds[kind],
    outcome: data.outcomes[outcome],
    signature: data.shared[signature],
  });
  counts.add(replicas);
}
const kinds = Object.keys(data.kindNames).filter((kind) => data.kinds.includes(kind) || kind === "gpu");
const DEFAULTS = { probe: "", devices: data.kinds[0], replicas: "", changed: "", keras: "", tensorflow: "", cell: "" };
let state = {};

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

const mark = (look, text = "") => make("span", { class: `mark ${look}` }, `${LOOKS[look][0]} ${text}`.trim());
const link = (address, text) => (/^https:\/\//.test(address || "") ? make("a", { href: address }, text) : text);
const rank = (cell) => data.outcomes.indexOf(cell.outcome);
const worst = (cells) => cells.reduce((a, b) => (rank(b) < rank(a) ? b : a));
const baseName = (probe) => probe.label.split(":")[0];
const severalReplicas = [...counts].some((count) => count > 1);

function select(row, column, probe) {
  return (cellsAt.get(`${row} ${column}`) || []).filter((cell) =>
    cell.kind === state.devices
    && (state.replicas ? cell.replicas === +state.replicas : cell.replicas > 1 || !severalReplicas || !cell.probe.issue)
    && (probe ? cell.probe.label === probe : cell.probe.counts));
}

function reportsOn(row, probe) {
  const [api, version] = data.rows[row];
  return data.reported.filter((report) =>
    report.api === api && (!probe || report.probe === probe) && (!report.keras || `${version}.`.startsWith(`${report.keras}.`)));
}

// What one square of the grid shows.
function summarise(row, column, probe) {
  const all = select(row, column, probe);
  if (!all.length) {
    const reported = state.devices === "gpu" && reportsOn(row, probe).length;
    return { look: reported ? "reported" : "untested", text: "", words: reported ? "reported, not measured" : "untested" };
  }
  const ran = all.filter((cell) => cell.outcome !== "unresolvable");
  const cells = ran.length ? ran : all;
  const top = worst(cells);
  const forced = cells.some((cell) => cell.forced) ? "*" : "";
  if (probe || ["broken", "unresolvable"].includes(top.outcome)) {
    const why = top.outcome === "unresolvable" || !top.signature ? "" : `: ${top.signature}`;
    return { look: top.outcome, text: forced, words: top.outcome + why };
  }
  const failing = cells.filter((cell) => FAULTS.includes(cell.outcome));
  const names = [...new Set(failing.map((cell) => baseName(cell.probe)))];
  const total = new Set(cells.map((cell) => baseName(cell.probe))).size;
  if (!names.length) {
    const passed = new Set(cells.filter((cell) => cell.outcome === "pass").map((cell) => baseName(cell.probe)));
    cells.filter((cell) => cell.outcome !== "pass").forEach((cell) => passed.delete(baseName(cell.probe)));
    return { look: passed.size ? "pass" : top.outcome, text: `${passed.size}/${total}${forced}`, words: `${passed.size} of ${total} probes pass` };
  }
  const look = failing.every((cell) => cell.outcome === "flaky") ? "flaky" : failing.some((cell) => cell.probe.role === "silent") ? "fail" : "loud";
  return { look, text: `${names.length}/${total}${forced}`, words: `fails ${names.join(", ")}` };
}

// Compared with the next older row, probe by probe, wherever both were measured.
function differs(row, older) {
  let compared = false;
  const outcomes = (r, column) => new Map(select(r, column, state.probe)
    .filter((cell) => cell.outcome !== "unresolvable")
    .map((cell) => [`${cell.probe.label} ${cell.replicas}`, `${cell.outcome} ${cell.signature}`]));
  const anywhere = (r) => new Map(data.columns.flatMap((_, column) => [...outcomes(r, column)]));
  const pairs = data.columns.map((_, column) => [outcomes(row, column), outcomes(older, column)]);
  for (const [ours, theirs] of [...pairs, [anywhere(row), anywhere(older)]]) {
    for (const [key, value] of ours) {
      compared ||= theirs.has(key);
      if (theirs.has(key) && theirs.get(key) !== value) return true;
    }
  }
  return !compared;
}

function drawGrid() {
  let rows = data.rows.map((_, row) => row);
  if (state.changed) {
    rows = rows.filter((row) => data.columns.some((_, column) => select(row, column, state.probe).length));
    rows = rows.filter((row, at) => at === rows.length - 1 || differs(row, rows[at + 1]));
  }
  const head = make("tr", {}, make("th", { scope: "col" }, "Keras \\ TF"), ...data.columns.map((name) => make("th", { scope: "col" }, name)));
  const body = rows.map((row) => make("tr", {}, make("th", { scope: "row" }, rowNames[row]), ...data.columns.map((name, column) => {
    const { look, text, words } = summarise(row, column, state.probe);
    if (look === "untested") return make("td", { "aria-label": "untested" }, mark(look));
    const label = `${rowNames[row]} on ${columnName(name)}: ${words}`;
    const attributes = { type: "button", class: `mark ${look}`, tabindex: -1, title: label, "aria-label": label, "data-cell": `${rowNames[row]}|${name}` };
    return make("td", {}, make("button", attributes, `${LOOKS[look][0]} ${text}`.trim()));
  })));
  byId("grid").replaceChildren(make("thead", {}, head), make("tbody", {}, ...body));
  byId("grid").querySelector("button")?.setAttribute("tabindex", 0);
  const probe = data.probes.find((each) => each.label === state.probe);
  const overall = "Beside ✕ and !: failing probes, of those run. Beside ✓: passing ones. Faults that need a feature are listed below.";
  const measured = data.kinds.includes(state.devices) ? "" : ` Nothing was measured on ${data.kindNames[state.devices]}.`;
  byId("about").replaceChildren(probe ? `${probe.means} ` : overall, probe?.issue ? link(probe.issue, "Upstream issue.") : "",
    `${measured} Open a square for its evidence; arrow keys move. * is a forced pair.`);
}

function drawMine() {
  const row = rowNames.indexOf(state.keras);
  const box = byId("mine");
  if (row < 0) return box.replaceChildren(make("p", { class: "quiet" }, "Choose your versions, or run kerasect check in your environment. A version that is not listed was not measured."));
  const columns = state.tensorflow ? [data.columns.indexOf(state.tensorflow)] : usualColumns;
  const all = columns.flatMap((column) => select(row, column, ""));
  const cells = all.filter((cell) => cell.outcome !== "unresolvable");
  const groups = new Map();
  for (const cell of cells) groups.set(baseName(cell.probe), [...(groups.get(baseName(cell.probe)) || []), cell]);
  const tops = [...groups.values()].map(worst);
  const faults = tops.filter((cell) => FAULTS.includes(cell.outcome)).sort((a, b) => data.probes.indexOf(a.probe) - data.probes.indexOf(b.probe));
  const passes = tops.filter((cell) => cell.outcome === "pass").map((cell) => baseName(cell.probe));
  const others = [...new Set(data.probes.filter((probe) => probe.counts).map(baseName))].filter((name) => !passes.includes(name) && !faults.some((cell) => baseName(cell.probe) === name));
  const broken = faults.length && faults.every((cell) => cell.outcome === "broken");
  const features = data.faults.filter((fault) => isTensorFlow(data.columns[columns[0]]) && fault.need && fault.devices === state.devices && fault.affected.includes(state.keras));
  const clean = features.length ? "Affected if you use these features." : "No probe that was run fails.";
  const headline = broken ? "These versions do not import together." : faults.length ? "Affected." : cells.length ? clean : all.length ? "These versions cannot be installed together." : "Unknown: not measured.";
  box.replaceChildren(make("div", {},
    make("p", {}, make("b", {}, headline), cells.length ? ` On ${data.kindNames[state.devices]}.` : ""),
    ...(broken ? [] : faults).map((cell) => make("p", {}, mark(cell.outcome === "fail" && cell.probe.role !== "silent" ? "loud" : cell.outcome, baseName(cell.probe)), " ", cell.probe.means || cell.signature)),
    features.length > 0 && cells.length > 0 && !broken && make("details", faults.length ? {} : { open: "" },
      make("summary", {}, `${features.length} known faults need a feature, ${features.filter((fault) => fault.silent).length} of them silent`),
      make("ul", {}, ...features.map((fault) => make("li", {}, `${fault.title} (${fault.silent ? "silent" : "raises"}). ${fault.trigger}`)))),
    passes.length > 0 && make("p", {}, mark("pass"), ` Passes ${passes.join(", ")}.`),
    cells.length > 0 && others.length > 0 && !broken && make("p", { class: "quiet" }, `No verdict for ${others.join(", ")}.`),
    ...reportsOn(row, "").map((report) => make("p", {}, mark("reported"), ` Reported, not measured: ${report.claim}`))));
}

function drawTimelines() {
  const releases = data.rows.map((_, row) => row).filter((row) => data.rows[row][0] === "keras").reverse();
  const probes = data.probes.filter((probe) => (state.probe ? probe.label === state.probe : probe.counts && !probe.label.includes(":")));
  byId("timelines").replaceChildren(...probes.map((probe) => {
    const ranges = [];
    for (const row of releases) {
      const cells = usualColumns.flatMap((column) => select(row, column, probe.label)).filter((cell) => !["unresolvable", "broken"].includes(cell.outcome));
      if (!cells.length) continue;
      const top = worst(cells);
      const last = ranges.at(-1);
      if (last && last.top.outcome === top.outcome && last.top.signature === top.signature) last.to = row;
      else ranges.push({ top, from: row, to: row });
    }
    const span = ({ from, to }) => (from === to ? rowNames[from] : `${rowNames[from]} to ${rowNames[to]}`);
    const changes = data.changes.filter((change) => change.probe === probe.label && change.devices === state.devices);
    const commit = (change) => link(change.commit ? `https://github.com/keras-team/keras/commit/${change.commit}` : change.link, change.headline);
    return make("div", { class: "timeline" },
      make("h3", {}, probe.label),
      make("p", { class: "quiet" }, `${probe.means} `, probe.issue && link(probe.issue, "Upstream issue")),
      make("div", { class: "strip" }, ...ranges.map((range) => mark(range.top.outcome, span(range)))),
      make("ul", {},
        ...ranges.filter((range) => range.top.signature).map((range) => make("li", {}, `${span(range)}: ${range.top.outcome}, ${range.top.signature}`)),
        ...changes.map((change) => make("li", {}, commit(change), change.title && `: ${change.title}`))));
  }));
}

function evidenceOf(cell) {
  const [observed, evidence, lock, facts] = cell.details.slice(0, 4).map((number) => data.shared[number]);
  const command = cell.details[4].map((number) => data.shared[number]).join(" --");
  const rows = { outcome: data.meanings[cell.outcome], signature: cell.signature, ...Object.fromEntries(Object.entries(observed).map(([name, value]) => [`${name} `, value])),
    devices: `${cell.replicas} on ${data.kindNames[cell.kind]}`, forced: cell.forced ? "the metadata forbids this pair" : null, ...facts };
  const shown = Object.entries(rows).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return make("div", {},
    make("dl", {}, ...shown.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, typeof value === "string" ? value : JSON.stringify(value).replaceAll(",", ", "))])),
    evidence && make("pre", { tabindex: 0 }, evidence),
    make("p", {}, "To repeat it:"), make("pre", {}, command),
    lock && make("details", {}, make("summary", {}, "Lock"), make("pre", { tabindex: 0 }, lock)));
}

function drawEvidence() {
  const dialog = byId("evidence");
  const [name, tensorflow] = state.cell.split("|");
  const [row, column] = [rowNames.indexOf(name), data.columns.indexOf(tensorflow)];
  if (row < 0 || column < 0) return dialog.open && dialog.close();
  const cells = (cellsAt.get(`${row} ${column}`) || [])
    .filter((cell) => cell.kind === state.devices && (!state.probe || cell.probe.label === state.probe) && (!state.replicas || cell.replicas === +state.replicas))
    .sort((a, b) => rank(a) - rank(b) || data.probes.indexOf(a.probe) - data.probes.indexOf(b.probe) || a.replicas - b.replicas);
  byId("evidence-title").textContent = `${data.rows[row].join(" ")} on ${columnName(tensorflow)}, ${data.kindNames[state.devices]}`;
  byId("evidence-body").replaceChildren(
    ...reportsOn(row, state.probe).map((report) => make("p", {}, mark("reported"), ` Reported, not measured: ${report.claim} `, link(report.link, "The report"))),
    ...cells.map((cell, at) => make("details", at ? {} : { open: "" },
      make("summary", {}, mark(cell.outcome, cell.outcome), ` ${cell.probe.label}, ${cell.replicas} replica${cell.replicas > 1 ? "s" : ""}`),
      evidenceOf(cell))));
  if (!dialog.open) dialog.showModal();
}

function show() {
  const before = state;
  state = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  for (const name of ["probe", "devices", "replicas", "keras", "tensorflow"]) {
    if (![...byId(name).options].some((option) => option.value === state[name])) state[name] = DEFAULTS[name];
    byId(name).value = state[name];
  }
  byId("changed").checked = Boolean(state.changed);
  // Left alone when only a square is opened, so that the focus can return to it.
  if (["probe", "devices", "replicas", "changed"].some((name) => before[name] !== state[name])) {
    drawGrid();
    drawTimelines();
  }
  drawMine();
  drawEvidence();
}

function change(values) {
  const kept = Object.entries({ ...state, ...values }).filter(([name, value]) => value !== DEFAULTS[name]);
  history.pushState(null, "", `#${new URLSearchParams(kept)}`);
  show();
}

function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const square = event.target.closest("td");
  if (!step || !square) return;
  event.preventDefault();
  let [row, column] = [square.parentNode.rowIndex, square.cellIndex];
  for (let next; (next = byId("grid").rows[(row += step[0])]?.cells[(column += step[1])]);) {
    const button = next.querySelector("button");
    if (!button) continue;
    event.target.tabIndex = -1;
    button.tabIndex = 0;
    return button.focus();
  }
}

function offer(name, choices) {
  byId(name).append(...choices.map(([value, text]) => make("option", { value }, text ?? value)));
  byId(name).addEventListener("change", (event) => change({ [name]: event.target.value }));
}

offer("probe", [["", "Overall"], ...data.probes.map((probe) => [probe.label])]);
offer("devices", kinds.map((kind) => [kind, data.kindNames[kind] + (data.kinds.includes(kind) ? "" : " (reports only)")]));
offer("replicas", [["", severalReplicas ? "2 or more" : "any"], ...[...counts].sort((a, b) => a - b).map((count) => [String(count)])]);
offer("keras", [["", "Choose"], ...rowNames.map((name) => [name])]);
offer("tensorflow", [["", "Any measured"], ...[...data.columns].reverse().map((name) => [name])]);
byId("legend").append(...Object.entries(LOOKS).map(([look, [, words]]) => make("li", {}, mark(look), ` ${words}`)));
byId("changed").addEventListener("change", (event) => change({ changed: event.target.checked ? "1" : "" }));
byId("grid").addEventListener("click", (event) => event.target.dataset.cell && change({ cell: event.target.dataset.cell }));
byId("grid").addEventListener("keydown", moveFocus);
byId("close").addEventListener("click", () => byId("evidence").close());
byId("evidence").addEventListener("close", () => state.cell && change({ cell: "" }));
addEventListener("hashchange", show);
show();
