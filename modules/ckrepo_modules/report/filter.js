// Reads the text of the filter. A slip in it is explained, and the term that has it is left out.
"use strict";

const natural = new Intl.Collator("en", { numeric: true, sensitivity: "accent" }).compare;
const COMPARISONS = {
  "=": (order) => order === 0,
  "==": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};
const valueAt = (column, row) => column.values[column.values.length > 1 ? row : 0];
const isMissing = (value) => value === null || value === "";
const unquoted = (text) => text.replace(/^(["'`])(.*)\1$/, "$2");

function format(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value ?? "");
  return Math.abs(value) >= 1000 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

function editDistance(a, b) {
  let above = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const line = [i + 1];
    for (let j = 0; j < b.length; j++) line.push(Math.min(line[j] + 1, above[j + 1] + 1, above[j] + (a[i] !== b[j])));
    above = line;
  }
  return above[b.length];
}

function suggestion(word, candidates) {
  const lower = word.toLowerCase();
  let [best, least] = [null, Math.min(3, 1 + lower.length / 2)];
  for (const candidate of candidates.slice(0, 2000)) {
    const other = candidate.toLowerCase();
    const distance = other.startsWith(lower) ? 0.5 : editDistance(lower, other.slice(0, 60));
    if (distance < least) [best, least] = [candidate, distance];
  }
  return best === null ? "" : `Did you mean ${best}?`;
}

const textsOf = (column) => [...new Set(column.values)].filter((value) => value && typeof value === "string");
const some = (names) => names.slice(0, 12).join(", ") + (names.length > 12 ? " and more" : "");

// Either { holds }, or { slip }, or both if the term is sound but can match nothing.
function comparisonOf(data, name, operator, text) {
  const names = data.columns.map((one) => one.name);
  const column =
    data.columns.find((one) => one.name === name) ??
    data.columns.find((one) => one.name.toLowerCase() === name.toLowerCase());
  if (!column) return { slip: `No column is called “${name}”. ${suggestion(name, names) || `There are ${some(names)}.`}` };
  if (!COMPARISONS[operator]) return { slip: `“${operator}” is not a comparison. Use =, !=, <, <=, > or >=.` };
  if (!text) return { slip: `Give a value after “${name}${operator}”.` };
  const number = Number(text);
  if (Number.isNaN(number) && column.values.every((value) => isMissing(value) || typeof value === "number")) {
    return { slip: `${column.name} holds numbers, and “${text}” is not one.` };
  }
  // A number equals what the table shows of it.
  const order = (value) =>
    typeof value !== "number" ? natural(value, text) : Number(format(value)) === number ? 0 : value - number;
  const test = (value) => (isMissing(value) ? operator === "!=" : COMPARISONS[operator](order(value)));
  const parts = (value) => (column.name === data.marks ? value.split(", ") : [value]);
  const passes = (value) => parts(value)[operator === "!=" ? "every" : "some"](test);
  const holds = (row) => passes(valueAt(column, row));
  if (column.values.some(passes)) return { holds };
  const values = [...new Set(column.values.flatMap(parts))].filter((value) => !isMissing(value));
  const texts = values.map(format).sort(natural);
  const advice = (Number.isNaN(number) && suggestion(text, texts)) || `It has ${some(texts)}.`;
  return { holds, slip: `No point has ${column.name}${operator}${text}. ${advice}` };
}

function wordOf(data, word) {
  const columns = data.columns.filter((one) => one.main || ["point", "message"].includes(one.name));
  data.searchable ??= Array.from({ length: data.count }, (_, row) =>
    columns.map((one) => format(valueAt(one, row))).join("\n").toLowerCase(),
  );
  const lower = word.toLowerCase();
  const holds = (row) => data.searchable[row].includes(lower);
  if (data.searchable.some((text) => text.includes(lower))) return { holds };
  const column = data.columns.find((one) => one.name.toLowerCase() === lower);
  if (column) return { slip: `${column.name} is a column. Compare it with a value, as in ${column.name}=${format(column.values.find((value) => !isMissing(value)))}.` };
  if (lower === "or") return { slip: "All terms must hold; the filter has no “or”." };
  return { holds, slip: `No point has “${word}”. ${suggestion(word, columns.filter((one) => one.main).flatMap(textsOf))}` };
}

function readFilter(data, text) {
  const terms = text.replace(/\s*([<>=!]+)\s*/g, "$1").match(/(?:"[^"]*"|'[^']*'|`[^`]*`|\S)+/g) ?? [];
  return terms
    .map((term) => term.replace(/,$/, ""))
    .filter((term) => term && !["and", "&&"].includes(term.toLowerCase()))
    .map((term) => {
      const [, name, operator, value] = (unquoted(term) === term && term.match(/^([^<>=!]+)([<>=!]+)(.*)$/)) || [];
      return name ? comparisonOf(data, unquoted(name), operator, unquoted(value)) : wordOf(data, unquoted(term));
    });
}
