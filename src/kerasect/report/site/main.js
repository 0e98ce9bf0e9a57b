// The page's state lives in its address, so a link keeps it. Changing it adds no history entry.
const DEFAULTS = { need: "", gpu: "", keras: "", tensorflow: "", view: backends[0], devices: data.kinds[0], replicas: "", every: "", everything: "", cell: "" };
const FOR_THE_GRID = ["view", "devices", "replicas", "every", "everything"];
const needBoxes = [...byId("needs").querySelectorAll("input[value]")];
let state = {};

function show(wanted) {
  const before = state;
  state = Object.fromEntries(Object.entries(DEFAULTS).map(([name, usual]) => [name, wanted[name] ?? usual]));
  for (const name of ["view", "devices", "replicas"]) {
    if (![...byId(name).options].some((option) => option.value === state[name])) state[name] = DEFAULTS[name];
  }
  for (const name of ["gpu", "every", "everything"]) state[name] = state[name] === "1" ? "1" : "";
  for (const name of ["view", "devices", "replicas", "keras", "tensorflow"]) {
    if (byId(name).value !== state[name]) byId(name).value = state[name];
  }
  for (const box of needBoxes) box.checked = state.need.split(",").includes(box.value);
  byId("more-needs").open ||= Boolean(byId("more-needs").querySelector(":checked"));
  byId("gpu").checked = Boolean(state.gpu);
  byId("everything").checked = Boolean(state.everything);
  byId("changed").checked = !state.every;
  // Each part is drawn only when its own choices change, so the focus stays where it is.
  const differ = (...names) => names.some((name) => before[name] !== state[name]);
  if (differ("need", "gpu")) drawInstall(state);
  if (differ("keras", "tensorflow", "need", "gpu")) drawAffected(state);
  if (differ(...FOR_THE_GRID)) drawGrid(state);
  if (differ("cell")) drawDialog(state);
}

function change(values) {
  show({ ...state, ...values });
  const kept = new URLSearchParams(Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name]));
  // Safari refuses more than a hundred of these in a short time.
  try { history.replaceState(null, "", `#${kept}`); } catch {}
}

// Links within the page change only what they name.
function follow(event) {
  const address = event.target.closest("a[href^='#']")?.getAttribute("href").slice(1);
  if (!address) return;
  event.preventDefault();
  const values = Object.fromEntries(new URLSearchParams(address));
  const section = byId(values.view ? "features" : address);
  change(values);
  section?.setAttribute("tabindex", -1);
  section?.focus({ preventScroll: true });
  section?.scrollIntoView();
}

function offer(name, choices) {
  byId(name).append(...choices.map(([value, text]) => make("option", { value }, text)));
  byId(name).addEventListener("change", (event) => change({ [name]: event.target.value }));
}

// On GitHub Pages the address tells which repository this is.
function sayWhereKerasectIs() {
  const [owner, name] = [location.hostname.match(/^([\w-]+)\.github\.io$/)?.[1], location.pathname.match(/^\/([\w.-]+)\//)?.[1]];
  if (owner && name) fill("get", command(`python -m pip install git+https://github.com/${owner}/${name}`));
}

const fromAddress = () => show(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
offer("view", Object.entries(VIEWS));
offer("devices", Object.entries(data.kindNames).filter(([kind]) => data.kinds.includes(kind) || kind === "gpu")
  .map(([kind, name]) => [kind, data.kinds.includes(kind) ? name : `${name} (reports only)`]));
offer("replicas", [["", data.counts.at(-1) > 1 ? "2 or more" : "any"], ...data.counts.map((count) => [String(count), String(count)])]);
offerVersions();
sayWhereKerasectIs();
byId("needs").addEventListener("change", () => change({
  need: needBoxes.filter((box) => box.checked).map((box) => box.value).join(","), gpu: byId("gpu").checked ? "1" : "",
}));
for (const name of ["keras", "tensorflow"]) byId(name).addEventListener("input", (event) => change({ [name]: event.target.value }));
byId("changed").addEventListener("change", (event) => change({ every: event.target.checked ? "" : "1" }));
byId("everything").addEventListener("change", (event) => change({ everything: event.target.checked ? "1" : "" }));
byId("grid").addEventListener("click", (event) => change({ cell: event.target.closest("[data-cell]")?.dataset.cell || "" }));
byId("grid").addEventListener("keydown", moveFocus);
byId("grid").addEventListener("focusin", rememberFocus);
byId("close").addEventListener("click", () => byId("evidence").close());
byId("evidence").addEventListener("close", () => byId("evidence").open || change({ cell: "" }));
document.addEventListener("click", follow);
addEventListener("scroll", keepHeadingsInSight, { passive: true });
addEventListener("hashchange", fromAddress);
fromAddress();
