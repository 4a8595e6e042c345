// Whatever comes from the cluster is appended as a text node, and never parsed as markup.
"use strict";

const REFRESH_MS = 2000;
// A browser takes seconds to lay out many more; the filter reaches the rest.
const MAX_ROWS = 500;
const SOON_SECONDS = 600;

const byId = (id) => document.getElementById(id);
let state = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => child ?? ""));
  return made;
}

function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 120) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m`;
  if (whole < 172800) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86400)}d`;
}

const secondsTo = (moment) => (Date.parse(moment) - Date.parse(state.now)) / 1000;
const age = (record) => span(-secondsTo(record.created));
const pairs = (map) => Object.entries(map ?? {}).map(([key, value]) => `${key}=${value}`).join(", ");
const pool = (record) => (state.spread ? `${record.context}/${record.pool}` : record.pool);

function lease(node) {
  if (!node.expires) return "";
  const left = secondsTo(node.expires);
  return element("span", left < SOON_SECONDS && "near", span(left));
}

const TABLES = {
  requests: ["Nothing is waiting.", {
    Request: (it) => it.id,
    Place: (it) => it.place,
    Pool: pool,
    Holder: (it) => it.holder,
    Labels: (it) => [...new Set(it.labels)].join(", "),
    Nodes: (it) => it.size,
    Priority: (it) => it.priority,
    Waited: age,
    "Waiting for": (it) => it.reason,
  }],
  nodes: ["No nodes.", {
    ID: (it) => it.id,
    State: (it) => element("span", `state ${it.state}`, it.state),
    Label: (it) => it.label,
    Pool: pool,
    Holder: (it) => it.holder,
    Age: age,
    "Lease left": lease,
    Notes: (it) => [it.message, pairs(it.tags)].filter(Boolean).join(" · "),
  }],
  labels: ["No labels.", {
    Label: (it) => it.name,
    Pool: pool,
    Type: (it) => (it.privileged ? `${it.type}, privileged` : it.type),
    Warm: (it) => (it.minReady ? `${it.ready} of ${it.minReady}` : ""),
    Requests: (it) => pairs(it.requests),
    Description: (it) => (it.problem ? element("span", "failed", it.problem) : it.description),
  }],
};

function table(records, nothing, columns) {
  if (!records.length) return [element("p", "quiet", nothing)];
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const rows = records.slice(0, MAX_ROWS).map((it) => row("td", Object.values(columns).map((cell) => cell(it))));
  const head = element("thead", "", row("th", Object.keys(columns)));
  const more = records.length > MAX_ROWS ? element("p", "quiet", `${records.length - MAX_ROWS} more; filter to see them.`) : "";
  return [element("table", "", head, element("tbody", "", ...rows)), more];
}

function bar({ resource, used, limit, share }) {
  const name = element("span", "", resource);
  if (limit === null) return [name, element("span", "quiet", "no limit"), element("span", "", used)];
  const filled = element("div");
  filled.style.width = `${Math.min(share, 1) * 100}%`;
  const level = share >= 1 ? "full" : share >= 0.8 ? "near" : "";
  return [name, element("div", `bar ${level}`, filled), element("span", level, `${used} / ${limit}`)];
}

function card(limit) {
  const kind = limit.kind === "Pool" ? "pool" : limit.user ? `quota for ${limit.user}` : "shared quota";
  const title = element("h3", "", limit.name, element("span", "quiet", state.spread ? `${kind} at ${limit.context}` : kind));
  const problem = limit.problem && element("p", "failed", limit.problem);
  return element("article", "", title, element("div", "bars", ...limit.bars.flatMap(bar)), problem);
}

function words(value) {
  return value && typeof value === "object" ? Object.values(value).map(words).join(" ") : String(value ?? "");
}

function draw() {
  if (!state) return;
  const wanted = byId("filter").value.trim().toLowerCase();
  const shown = (records) => records.filter((it) => `${words(it)} ${pairs(it.tags)}`.toLowerCase().includes(wanted));
  const cards = shown(state.limits).slice(0, MAX_ROWS).map(card);
  byId("viewers").textContent = state.viewers.join(", ");
  byId("limits").replaceChildren(...(cards.length ? cards : [element("p", "quiet", "No pools.")]));
  for (const [id, [nothing, columns]] of Object.entries(TABLES)) {
    byId(id).replaceChildren(...table(shown(state[id]), wanted ? "Nothing matches." : nothing, columns));
  }
}

function report(problems, stale) {
  document.body.classList.toggle("stale", stale);
  byId("problems").replaceChildren(...problems.map((problem) => element("p", "", problem)));
}

async function refresh() {
  try {
    const response = await fetch("/state");
    if (!response.ok) throw new Error(await response.text());
    state = await response.json();
    report(state.problems, false);
    byId("updated").textContent = `Updated ${new Date(state.now).toLocaleTimeString()}`;
    draw();
  } catch (error) {
    report([`Not up to date: ${error instanceof TypeError ? "kubectl nodepool dashboard is not running" : error.message}`], true);
  }
}

async function follow() {
  // Drawing anew would take the selection from someone who is copying an ID.
  if (!state || (!document.hidden && getSelection().isCollapsed)) await refresh();
  setTimeout(follow, REFRESH_MS);
}

byId("filter").addEventListener("input", draw);
follow();
