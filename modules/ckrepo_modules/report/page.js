// The table of points. Users' text goes into the page only through textContent.
"use strict";

const PAGE = 100;
const data = JSON.parse(document.getElementById("data").textContent);
const [filter, previous, next, count, table] = ["filter", "previous", "next", "count", "table"].map((id) =>
  document.getElementById(id),
);
const main = data.columns.filter((column) => column.main);
const natural = new Intl.Collator("en", { numeric: true }).compare;
const COMPARISONS = {
  "=": (order) => order === 0,
  "==": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

let ordered = Array.from({ length: data.count }, (_, row) => row);
let shown = ordered;
let first = 0;
let searchable = null;

const valueAt = (column, row) => column.values[column.values.length > 1 ? row : 0];
const isMissing = (value) => value === null || value === "";

function format(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value ?? "");
  return Math.abs(value) >= 1000 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Numbers come before text.
function compare(a, b) {
  if (typeof a === "number") return typeof b === "number" ? a - b : -1;
  return typeof b === "number" ? 1 : natural(a, b);
}

function conditionOf(term) {
  const [, name, operator, text] = term.match(/^([^<>=!]+)(<=|>=|==|!=|=|<|>)(.+)$/) ?? [];
  const column = data.columns.find((candidate) => candidate.name === name);
  if (column) {
    return (row) => {
      const value = valueAt(column, row);
      if (isMissing(value)) return false;
      return COMPARISONS[operator](typeof value === "number" ? value - Number(text) : natural(value, text));
    };
  }
  const texts = data.columns.filter((one) => one.main || ["point", "message"].includes(one.name));
  searchable ??= Array.from({ length: data.count }, (_, row) =>
    texts.map((one) => format(valueAt(one, row))).join("\n").toLowerCase(),
  );
  const word = term.toLowerCase();
  return (row) => searchable[row].includes(word);
}

function applyFilter() {
  const terms = filter.value.replace(/\s+(<=|>=|==|!=|=|<|>)\s+/g, "$1").split(/\s+/);
  const conditions = terms.filter(Boolean).map(conditionOf);
  shown = ordered.filter((row) => conditions.every((holds) => holds(row)));
  showPage(0);
}

// Empty cells stay last in either direction.
function sortBy(column, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const distinct = [...new Set(column.values)].filter((value) => !isMissing(value)).sort(compare);
  const ranks = new Map(distinct.map((value, rank) => [value, sign * rank]));
  const keys = Int32Array.from(ordered, (_, row) => ranks.get(valueAt(column, row)) ?? distinct.length);
  ordered = ordered.slice().sort((a, b) => keys[a] - keys[b]);
  applyFilter();
}

function toggleDetails(line, row) {
  if (line.nextSibling?.className === "opened") return line.nextSibling.remove();
  const opened = add(table.tBodies[0], "tr", "", "opened");
  line.after(opened);
  const cell = Object.assign(add(opened, "td"), { colSpan: main.length });
  if (row in data.commands) add(cell, "pre", data.commands[row], "commands");
  else add(cell, "p", "ck-lite did not measure this point, so it has no command for it.", "quiet");
  if (row in data.logs) add(cell, "pre", data.logTexts[data.logs[row]], "log");
  const list = add(cell, "dl");
  for (const column of data.columns.filter((one) => !isMissing(valueAt(one, row)))) {
    add(list, "dt", column.name);
    add(list, "dd", String(valueAt(column, row)));
  }
}

function showPage(start) {
  first = start;
  table.tBodies[0].replaceChildren();
  for (const row of shown.slice(first, first + PAGE)) {
    const line = Object.assign(add(table.tBodies[0], "tr", "", "point"), { tabIndex: 0 });
    for (const column of main) {
      const value = valueAt(column, row);
      const failed = column.name === "status" && value !== "ok" && value !== "skipped";
      add(line, "td", format(value), failed ? "failed" : column.className);
    }
    line.onclick = () => toggleDetails(line, row);
    line.onkeydown = (event) => event.key === "Enter" && toggleDetails(line, row);
  }
  const last = Math.min(first + PAGE, shown.length);
  const [from, to, total] = [first + 1, last, shown.length].map((number) => number.toLocaleString("en"));
  count.textContent = shown.length ? `${from}–${to} of ${total}` : "No point matches";
  previous.disabled = first === 0;
  next.disabled = last === shown.length;
  table.parentNode.scrollTop = 0;
}

for (const column of main) {
  column.className = column.values.some((value) => typeof value === "number") ? "number" : "";
  const heading = add(table.tHead.rows[0], "th", "", column.className);
  add(heading, "button", column.name);
  heading.onclick = () => sortBy(column, heading);
}
filter.oninput = applyFilter;
previous.onclick = () => showPage(first - PAGE);
next.onclick = () => showPage(first + PAGE);
applyFilter();
