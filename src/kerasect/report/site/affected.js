// "Am I affected?" The verdicts are those of `kerasect check`, worked out when the report was made.
const numbers = (version) => [...version.match(/\d+(\.\d+)*/)[0].split(".").map(Number), 0, 0].slice(0, 3);
const compareVersions = (a, b) => numbers(a).map((part, at) => part - numbers(b)[at]).find(Boolean) || 0;
const isRelease = (version) => /^\d+\.\d/.test(version);
const answerFor = (keras, tensorflow) => data.shared[data.checks[keras]?.[tensorflow]];

// As in advice/evidence.py: in minor releases, with a patch as a small step.
function distance(one, other) {
  if (!one || !other) return 0;
  const [major, minor, patch] = numbers(one).map((part, at) => Math.abs(part - numbers(other)[at]));
  return major ? 100 + major : minor || patch / 100;
}

// A version as people write it, such as "keras==3.9". Null if it is none.
function readVersion(text) {
  const written = text.trim().toLowerCase();
  const found = written.match(/^(?:(tf[-_]keras)|keras|tensorflow(?:-cpu)?)?[\s=]*v?(\d{1,3}\.\d{1,4})(\.\d{1,4}(?:\.?(?:post|dev|rc)\d{1,10})?)?(\+repairs)?$/);
  if (!found) return written ? null : { api: "keras", version: "", name: "" };
  const version = `${found[2]}${found[3] || ".0"}${found[4] || ""}`;
  return { api: found[1] ? "tf-keras" : "keras", version, name: found[1] ? `tf-keras ${version}` : version };
}

function nearestMove(api, keras, tensorflow) {
  const move = (choice) => (choice.api === api ? distance(choice.keras, keras) : 50) + 3 * distance(choice.tensorflow, tensorflow);
  const [best] = rankChoices([]).filter((choice) => !choice.unmet.length).sort((a, b) => a.kind - b.kind || move(a) - move(b));
  return best && make("div", { id: "move" }, paragraph(make("b", {}, "The nearest move"), " to versions that are free of the faults of every run:"), stepsFor(best, state.gpu));
}

// The nearest measured pairs at or below this Keras, and above it.
function neighbours({ api, version }, tensorflow) {
  const pairs = Object.keys(data.checks).filter((name) => name && name.includes(" ") === (api === "tf-keras") && !name.includes("+"))
    .flatMap((name) => Object.keys(data.checks[name]).filter(Boolean).map((own) => ({ name, own, keras: name.split(" ").pop(), answer: answerFor(name, own) })))
    .filter(({ keras, answer }) => isRelease(keras) && ["ok", "affected"].includes(answer.status) && !answer.forced)
    .reverse()
    .sort((a, b) => distance(a.keras, version) - distance(b.keras, version) || distance(a.own, tensorflow) - distance(b.own, tensorflow));
  return present([false, true].map((above) => pairs.find((pair) => compareVersions(pair.keras, version) > 0 === above)));
}

function unmeasured(keras, tensorflow) {
  const flags = present([keras.version && [`--${keras.api}`, keras.version], tensorflow && ["--tensorflow", tensorflow]]);
  const probes = data.install.needs.slice(0, data.install.general).join(",");
  const nearby = keras.version ? neighbours(keras, tensorflow) : [];
  const line = ({ name, own, answer }) => [
    make("a", { href: `#${new URLSearchParams({ keras: name, tensorflow: own })}` }, `${name.includes(" ") ? name : `Keras ${name}`} with TensorFlow ${own}`),
    answer.status === "ok" ? " trains a plain model correctly." : " goes wrong in every run."];
  return [
    paragraph(make("b", {}, "Not measured."), nearby.length > 0 && " The nearest versions that were:"),
    list(nearby.map(line)),
    paragraph("To measure yours, ", make("a", { href: "#kerasect" }, "get kerasect"), " and run:"),
    command(["kerasect run", ...flags, "--probe", probes, "--replicas 2"].join(" ")),
  ];
}

function faultList(faults) {
  return list([...faults].sort((a, b) => b[1] - a[1]).map(([title, silent]) => [mark(silent ? "silent" : "raises"), " ", faultLink(title)]));
}

function verdictOn(answer) {
  const count = answer.others?.length;
  const others = count > 0 && make("details", {},
    make("summary", {}, `${count} known ${count > 1 ? "faults hit" : "fault hits"} only those who use a feature`), faultList(answer.others));
  const said = {
    unresolvable: () => [paragraph(make("b", {}, "pip will not install these together."))],
    broken: () => [paragraph(make("b", {}, "These versions install, but do not import together."))],
    affected: () => [paragraph(make("b", {}, "Affected"), " in every run on several devices:"), faultList(answer.faults), others],
    ok: () => [paragraph(make("b", {}, "A plain model trains correctly."), " Its weights, loss and metrics are right."), others],
  };
  return said[answer.status]();
}

function drawAffected(state) {
  let keras = readVersion(state.keras);
  const tensorflow = readVersion(state.tensorflow)?.version;
  if (!keras || tensorflow === undefined) return fill("mine", quiet("Write each version like 3.9.1, or like tf-keras 2.18.0."));
  if (!keras.name && !tensorflow) {
    return fill("mine", quiet(prose("Type your versions; `pip list` shows them. For tf-keras, type `tf-keras 2.18.0` as your Keras.")));
  }
  let answer = answerFor(keras.name, tensorflow);
  const brings = !keras.name && answer?.brings;
  if (brings) keras = readVersion(brings);
  // A fault of this Keras on every TensorFlow that was measured counts. A pass clears nobody.
  const anywhere = !answer && keras.name && answerFor(keras.name, "");
  const isFaulty = anywhere?.status === "affected";
  const isKnown = answer && answer.status !== "unknown";
  fill("mine",
    brings && paragraph(`With TensorFlow ${tensorflow} alone, pip installs Keras ${brings}.`),
    isKnown ? verdictOn(answer) : unmeasured(keras, tensorflow),
    isFaulty && [paragraph("On every TensorFlow that was measured, this Keras has these faults:"), faultList(anywhere.faults)],
    answer?.forced && quiet("pip refuses this pair. It was installed by force to be measured."),
    (answer?.notes || []).map((note) => quiet(note)),
    (isFaulty || (isKnown && answer.status !== "ok")) && nearestMove(keras.api, keras.version, tensorflow),
    answer?.devices && quiet(`Measured on ${data.kindNames[answer.devices]}${tensorflow ? "" : ", with each TensorFlow that was tried"}.`),
    reportsOn(keras.api, keras.version).map(reportLine));
}

function offerVersions() {
  const options = (names) => names.map((value) => make("option", { value }));
  const all = Object.keys(data.checks).filter(Boolean).reverse();
  fill("keras-releases", options([...all.filter((name) => !name.includes(" ")), ...all.filter((name) => name.includes(" "))]));
  fill("tensorflow-releases", options(Object.keys(data.checks[""] || {}).reverse()));
}
