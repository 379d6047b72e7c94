const data = JSON.parse(document.getElementById("data")?.textContent ?? "null");
const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so no name is ever parsed as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const make = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const draw = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const percent = (share) => (100 * share).toFixed(share < 0.001 ? 2 : 1) + "%";
const figure = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// Calls `paint` with the element's width, now and whenever that changes.
function whenSized(element, paint) {
  let painted = 0;
  const check = () => element.clientWidth !== painted && paint((painted = element.clientWidth));
  check();
  new ResizeObserver(() => requestAnimationFrame(check)).observe(element);
}

function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

// A browser may refuse a local file its storage.
function withStorage(use) {
  try { use(localStorage); } catch { /* The choice then lasts as long as the page. */ }
}
const look = document.documentElement.dataset, THEME = "stallscope-theme";
withStorage((storage) => storage[THEME] && (look.theme = storage[THEME]));
byId("theme").onclick = () => {
  const isDark = look.theme ? look.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  look.theme = isDark ? "light" : "dark";
  withStorage((storage) => (storage[THEME] = look.theme));
};

// Our sentences mark commands and names with backticks.
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));
for (const sentence of document.querySelectorAll(".note, .advice span, .places span, .data span, p.quiet, .answer, .lead")) {
  for (const text of [...sentence.childNodes].filter((node) => node instanceof Text && node.data.includes("`"))) {
    text.replaceWith(...withCode(text.data));
  }
}
