// Everything from the results goes into the page as text nodes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const present = (children) => children.flat().filter((child) => child || child === 0);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
const paragraph = (...children) => make("p", {}, ...children);
const quiet = (...children) => make("p", { class: "quiet" }, ...children);
const list = (items) => items.length > 0 && make("ul", {}, items.map((item) => make("li", {}, item)));
const mark = (state, text) => make("span", { class: `mark ${state}` }, `${data.signs[state]} ${text || data.words[state]}`);
const link = (address, text) => (/^https:\/\//.test(address || "") ? make("a", { href: address }, text) : text);
const faultLink = (title) => (Object.hasOwn(data.pages, title) ? make("a", { href: `faults/${data.pages[title]}.html` }, title) : title);
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// What stands between backticks is code.
function prose(text) {
  const parts = text.split("`");
  return parts.length % 2 ? parts.map((part, at) => (at % 2 ? make("code", {}, part) : part)) : [parts.join("")];
}

// Each word is one box, so a line breaks only between words.
function command(text) {
  const words = text.split(" ").flatMap((word, at) => [at > 0 && " ", make("span", {}, word)]);
  return make("div", { class: "copyable" }, make("pre", { class: "command" }, words), make("button", { type: "button", class: "copy" }, "Copy"));
}

function reportsOn(api, version) {
  return data.reported.filter((report) => report.api === api && (!report.keras || `${version}.`.startsWith(`${report.keras}.`)));
}

const reportLine = (report) => quiet("⚑ Reported, not measured: ", link(report.link, report.claim));
