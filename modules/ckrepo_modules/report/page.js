// The table of points, a point's window, copying and printing. Users' text goes into the page only through textContent.

const PAGE = 100;
const [PORTRAIT, LANDSCAPE] = [680, 940]; // pixels across A4 and Letter, within their margins
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [filter, previous, next, count, table] = ["filter", "previous", "next", "count", "table"].map(byId);
const main = data.columns.filter((column) => column.main);
const marks = data.columns.find((column) => column.name === data.marks);
const marksOf = (row) => (marks ? valueAt(marks, row) : "");
const isWinner = (row) => /^(chosen|best)/.test(marksOf(row));

const rows = Array.from({ length: data.count }, (_, row) => row);
let ordered = data.order ?? rows;
const precedence = rows.map((row) => (isWinner(row) ? 0 : /^(baseline|default|runner-up)/.test(marksOf(row)) ? 1 : 2));
ordered.sort((a, b) => precedence[a] - precedence[b]);
let shown = ordered;
let first = 0;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Numbers come before text.
function compare(a, b) {
  if (typeof a === "number") return typeof b === "number" ? a - b : -1;
  return typeof b === "number" ? 1 : natural(a, b);
}

function applyFilter() {
  const terms = readFilter(data, filter.value);
  const conditions = terms.map((term) => term.holds).filter(Boolean);
  shown = ordered.filter((row) => conditions.every((holds) => holds(row)));
  const slips = terms.map((term) => term.slip).filter(Boolean);
  byId("hint").textContent = slips.join(" ") || (shown.length ? "" : "Each term matches some point, but none matches all.");
  for (const column of main) {
    column.heading.hidden = shown.length > 0 && shown.every((row) => isMissing(valueAt(column, row)));
  }
  showPage(0);
}

// Empty cells stay last in either direction.
function sortBy(column) {
  const sign = column.heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of main) other.heading.removeAttribute("aria-sort");
  column.heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const distinct = [...new Set(column.values)].filter((value) => !isMissing(value)).sort(compare);
  const ranks = new Map(distinct.map((value, rank) => [value, sign * rank]));
  const keys = Int32Array.from(ordered, (_, row) => ranks.get(valueAt(column, row)) ?? distinct.length);
  ordered = ordered.slice().sort((a, b) => keys[a] - keys[b]);
  applyFilter();
}

function openPoint(row) {
  const body = byId("point-body");
  body.replaceChildren();
  byId("point-title").textContent = `Point ${valueAt(data.columns.find((one) => one.name === "point"), row)}`;
  for (const text of data.commands[row] ?? []) {
    const command = add(body, "div", "", "command");
    add(command, "pre", text);
    add(command, "button", "Copy", "copy");
  }
  if (!(row in data.commands)) add(body, "p", "ck-lite did not measure this point, so it has no command for it.", "quiet");
  if (row in data.logs) add(body, "pre", data.logTexts[data.logs[row]], "log").tabIndex = 0;
  const list = add(body, "dl");
  for (const column of data.columns.filter((one) => !isMissing(valueAt(one, row)))) {
    add(list, "dt", column.name);
    add(list, "dd", String(valueAt(column, row)));
  }
  byId("point").showModal();
  byId("point").scrollTop = 0;
}

// Tab stops at one row, and the arrow keys move among them.
function onRowKey(event, line, row) {
  const lines = table.tBodies[0];
  const targets = { ArrowDown: line.nextSibling, ArrowUp: line.previousSibling, Home: lines.firstChild, End: lines.lastChild };
  if (event.key === "Enter" || event.key === " ") openPoint(row);
  else if (event.key in targets) targets[event.key]?.focus();
  else return;
  event.preventDefault();
}

function showPage(start) {
  first = start;
  const lines = table.tBodies[0];
  lines.replaceChildren();
  for (const row of shown.slice(first, first + PAGE)) {
    const look = isWinner(row) ? " winner" : /older revision|run again/.test(marksOf(row)) ? " aside" : "";
    const line = Object.assign(add(lines, "tr", "", `point${look}`), { tabIndex: lines.rows.length > 1 ? -1 : 0 });
    for (const column of main.filter((one) => !one.heading.hidden)) {
      const value = valueAt(column, row);
      const failed = column.name === "status" && value !== "ok" && value !== "skipped";
      add(line, "td", format(value).slice(0, column.name === "commit" ? 10 : undefined), failed ? "failed" : column.heading.className);
    }
    line.onclick = () => openPoint(row);
    line.onkeydown = (event) => onRowKey(event, line, row);
    line.onfocus = () => [...lines.rows].forEach((other) => (other.tabIndex = other === line ? 0 : -1));
  }
  const last = Math.min(first + PAGE, shown.length);
  const [from, to, total] = [first + 1, last, shown.length].map((number) => number.toLocaleString("en"));
  count.textContent = shown.length ? `${from}–${to} of ${total}` : "No point matches";
  previous.disabled = first === 0;
  next.disabled = last === shown.length;
  table.parentNode.scrollTop = 0;
}

async function copy(button) {
  const source = button.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    getSelection().selectAllChildren(source); // a page that is served over plain HTTP has no `clipboard`
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

for (const column of main) {
  const className = column.values.some((value) => typeof value === "number") ? "number" : "";
  column.heading = add(table.tHead.rows[0], "th", "", className);
  add(column.heading, "button", column.name);
  column.heading.onclick = () => sortBy(column);
}
filter.oninput = applyFilter;
previous.onclick = () => showPage(first - PAGE);
next.onclick = () => showPage(first + PAGE);
document.onclick = ({ target }) => {
  if (target.matches(".copy")) copy(target);
  if (target.dataset.cause) {
    filter.value = `${data.causes}=${target.dataset.cause}`;
    applyFilter();
    filter.focus();
  }
};
onbeforeprint = () => {
  const closed = document.querySelectorAll(":is(#conclusion, #failures) details:not([open])");
  closed.forEach((one) => (one.open = true));
  table.style.minWidth = 0;
  const isWide = byId("points").classList.toggle("wide", table.offsetWidth > LANDSCAPE);
  table.style.setProperty("--print-zoom", Math.min(1, (isWide ? LANDSCAPE : PORTRAIT) / table.offsetWidth));
  table.style.minWidth = "";
  onafterprint = () => closed.forEach((one) => (one.open = false));
};
applyFilter();
