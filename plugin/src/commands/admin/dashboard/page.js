// Whatever comes from the cluster is appended as a text node, and never parsed as markup.
"use strict";

const REFRESH_MS = 2000;
// A browser takes seconds to lay out many more; the filter reaches the rest.
const MAX_ROWS = 500;
const SOON_SECONDS = 600;
// The tenants that have a colour of their own in the chart; the others share one more.
const SERIES = 6;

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
  const hours = Math.round(whole / 3600);
  return `${Math.floor(hours / 24)}d${hours % 24 ? ` ${hours % 24}h` : ""}`;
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

function share({ shares }) {
  if (shares.own === null) return "";
  const part = (name) => {
    const made = element("div", name);
    made.style.width = `${Math.min(shares[name], 1) * 100}%`;
    return made;
  };
  const whole = element("div", "bar share", part("own"), part("borrowed"), part("guarantee"));
  whole.title = "Outlined: guaranteed. Green: used of that. Amber: borrowed.";
  return whole;
}

const TABLES = {
  tenants: ["No tenants.", {
    Tenant: (it) => it.name,
    Pool: pool,
    Weight: (it) => it.weight,
    Queued: (it) => it.queued,
    Resource: (it) => it.resource,
    Guarantee: (it) => it.guarantee,
    Used: (it) => it.used,
    Borrowed: (it) => element("span", it.borrowed !== "0" && "near", it.borrowed),
    "Of the pool's limit": share,
  }],
  requests: ["Nothing is waiting.", {
    Request: (it) => it.id,
    Place: (it) => it.place,
    Pool: pool,
    Holder: (it) => (it.tenant && it.tenant !== it.holder ? `${it.holder ?? ""} (${it.tenant})` : it.holder),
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
    Notes: (it) => [it.owner, it.message, pairs(it.tags)].filter(Boolean).join(" · "),
  }],
  labels: ["No labels.", {
    Label: (it) => it.name,
    Pool: pool,
    Type: (it) => (it.privileged ? `${it.type}, privileged` : it.type),
    Warm: (it) => (it.maxReady ? `${it.ready} of ${it.minReady}${it.maxReady > it.minReady ? ` to ${it.maxReady}` : ""}` : ""),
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
  const kind = limit.kind === "Pool" ? "pool" : limit.user ? `quota for ${limit.user}` : `quota shared by ${limit.for.join(", ")}`;
  const title = element("h3", "", limit.name, element("span", "quiet", state.spread ? `${kind} at ${limit.context}` : kind));
  const problem = limit.problem && element("p", "failed", limit.problem);
  return element("article", "", title, element("div", "bars", ...limit.bars.flatMap(bar)), problem);
}

const figure = (hours) => hours.toLocaleString("en", { maximumSignificantDigits: 3 });
const sum = (records) => records.reduce((total, it) => total + it.nodeHours, 0);

// A column for each day, with a part for each tenant.
function chart(days, records) {
  const byTenant = [...Map.groupBy(records, (it) => it.tenant)].sort((a, b) => sum(b[1]) - sum(a[1]));
  const series = byTenant.slice(0, SERIES);
  const rest = byTenant.slice(SERIES);
  if (rest.length) series.push([`${rest.length} more`, rest.flatMap(([, theirs]) => theirs)]);
  const parts = days.map((day) => series.map(([, theirs]) => sum(theirs.filter((it) => it.day === day))));
  const most = Math.max(...parts.map((hours) => hours.reduce((a, b) => a + b, 0)));
  if (!most) return [element("p", "quiet", `No usage in the last ${days.length} days.`)];
  const columns = days.flatMap((day, at) => {
    const stack = parts[at].map((hours, nth) => {
      const part = element("div", `series-${nth}`);
      part.style.height = `${(hours / most) * 100}%`;
      part.title = `${day}, ${series[nth][0]}: ${figure(hours)} node-hours`;
      return part;
    });
    const isNamed = (days.length - 1 - at) % 5 === 0;
    return [element("div", "day", ...stack), element("span", "date quiet", isNamed ? day.slice(5) : "")];
  });
  const axis = element("div", "axis quiet", ...[most, most / 2, 0].map((hours) => element("span", "", figure(hours))));
  const keys = series.map(([name, theirs], nth) => element("span", `key series-${nth}`, name, element("span", "quiet", figure(sum(theirs)))));
  return [element("div", "chart", axis, element("span"), ...columns), element("div", "legend", ...keys)];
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
  byId("sharing").hidden = !state.tenants.length;
  const { days, records, problems } = state.usage;
  const used = records.filter((it) => `${it.tenant} ${it.pool}`.toLowerCase().includes(wanted));
  byId("usage").replaceChildren(...chart(days, used), ...problems.map((problem) => element("p", "near", problem)));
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
