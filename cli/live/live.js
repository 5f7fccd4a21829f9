// Fetches the page's parts, which the server has drawn and escaped, and patches them in.
// The user's choices live after the # of the address, so a reload keeps them.

const byId = (id) => document.getElementById(id);
const choices = new URLSearchParams(location.hash.slice(1));
let serial = 0;
let paused = false;
let interval = 1;
let timer;
let newest = 0;

async function refresh() {
  clearTimeout(timer);
  const request = ++newest;
  const query = new URLSearchParams(choices);
  if (paused) query.set("at", serial);
  const view = await fetch(`view?${query}`).then((reply) => reply.json()).catch(() => null);
  if (request !== newest) return;
  byId("stopped").hidden = view !== null;
  document.body.dataset.status = view?.status ?? "stopped";
  if (view) show(view);
  // Twice for each scan, so that none is missed.
  if (!paused) timer = setTimeout(refresh, Math.min(interval / 2, 2) * 1000);
}

function show(view) {
  ({ serial, interval } = view);
  byId("socket").textContent = view.title;
  for (const [id, html] of Object.entries(view.parts)) {
    const template = document.createElement("template");
    template.innerHTML = html;
    patchChildren(byId(id), template.content);
  }
  fitGraph();
  const trouble = view.status !== "live" ? view.status : document.querySelector(".grave") && "stuck";
  document.title = `${trouble ? `(${trouble}) ` : ""}${view.title} - frameweave`;
}

// The pane grows with the graph. If that is not enough, it scrolls to the culprit.
function fitGraph() {
  const pane = byId("graph");
  const width = `${pane.querySelector(".graph")?.getAttribute("width") ?? 0}px`;
  if (width === document.body.style.getPropertyValue("--width")) return;
  document.body.style.setProperty("--width", width);
  const culprit = pane.querySelector(".culprit")?.getBoundingClientRect();
  if (culprit) pane.scrollLeft += culprit.right + 12 - pane.getBoundingClientRect().right;
}

// Changing only what differs keeps focus, selected text, tooltips and a click in progress.
function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    if (index < present.length) patch(present[index], node);
    else parent.append(node);
  });
  for (const node of present.slice(wanted.length)) node.remove();
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeName !== model.nodeName || node.nodeType !== Node.ELEMENT_NODE) {
    node.replaceWith(model);
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, model);
}

function choose(name, value) {
  if (value) choices.set(name, value);
  else choices.delete(name);
  history.replaceState(null, "", `#${choices}`);
  refresh();
}

function setFilter(value) {
  byId("filter").value = value;
  choose("filter", value);
}

function toggleOpen(key) {
  const opened = new Set(choices.get("open")?.split("."));
  if (!opened.delete(key)) opened.add(key);
  choose("open", [...opened].join("."));
}

function togglePause() {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
  byId("pause").setAttribute("aria-pressed", paused);
  refresh();
}

function activate(target) {
  const { filter, flow, open } = target.closest("[data-filter], [data-flow], [data-open]")?.dataset ?? {};
  if (filter) setFilter(filter === choices.get("filter") ? "" : filter);
  if (flow) choose("flow", flow);
  if (open) toggleOpen(open);
}

document.addEventListener("click", (event) => activate(event.target));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") setFilter("");
  if (event.target === byId("filter") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" && event.target.matches(".fold")) activate(event.target);
  if (event.key === "p") togglePause();
  if (event.key === "/") {
    event.preventDefault();
    byId("filter").select();
  }
});
byId("pause").addEventListener("click", togglePause);
byId("filter").addEventListener("input", (event) => choose("filter", event.target.value));
byId("filter").value = choices.get("filter") ?? "";
refresh();
