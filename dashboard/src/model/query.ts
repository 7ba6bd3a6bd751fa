// The filter of trials, as text: `lr=0.001..0.01 kernel=rbf,linear loss<0.3 timed`. Brushes and
// buttons edit the same text, so all that they do can be typed, and kept in a link.

import { type Cell, formatCell } from "./cell";
import { type Column, type Trials, allColumns } from "./trials";

type Operator = "=" | "!=" | "<" | "<=" | ">" | ">=";

export interface Term {
  /** As it was written. */
  source: string;
  /** Absent for a word, which is looked for in every column of text. */
  label?: string;
  operator: Operator;
  values: string[];
  /** Set for `LOW..HIGH`, which includes both. */
  range?: [number, number];
}

// Its closing quote may not have been typed yet.
const QUOTED = String.raw`"(?:[^"\\]|\\.)*(?:"|$)`;
const NAME = String.raw`(?:${QUOTED}|[^\s"<>=!]+)`;
const VALUE = String.raw`(?:${QUOTED}|[^\s",]+)`;
const TERM = new RegExp(
  String.raw`(${NAME})\s*(!=|<=|>=|==?|<|>)\s*(${VALUE}(?:\s*,\s*${VALUE})*)?,?|${QUOTED}|\S+`,
  "gs",
);

const unquote = (text: string): string =>
  text.startsWith('"') ? text.replace(/^"|\\(.)|"$/gs, "$1") : text;

const quote = (text: string): string =>
  /^[^\s"<>=!,\\]+$/.test(text) && !text.includes("..")
    ? text
    : `"${text.replace(/["\\]/g, "\\$&")}"`;

const numberIn = (text: string): number =>
  text.trim() === "" ? NaN : Number(text.replace(/^(-?)(inf|∞)$/i, "$1Infinity"));

export function parseQuery(query: string): Term[] {
  return [...query.matchAll(TERM)].map(([source, name, operator, list = ""]) => {
    if (name === undefined) return { source, operator: "=", values: [unquote(source)] };
    const ends = list.split("..").map(numberIn);
    const isRange = ends.length === 2 && !ends.some(Number.isNaN);
    return {
      source,
      label: unquote(name),
      operator: (operator === "==" ? "=" : operator) as Operator,
      values: (list.match(new RegExp(VALUE, "gs")) ?? []).map(unquote),
      range: isRange ? [Math.min(...ends), Math.max(...ends)] : undefined,
    };
  });
}

export type Choice = { range: [number, number] } | { values: Cell[] };

/** The query with `choice`, or nothing, in place of all that it says of one column. */
export function withChoice(query: string, label: string, choice: Choice | undefined): string {
  const terms = parseQuery(query).filter((term) => term.label !== label);
  const sources = terms.map((term) => term.source);
  if (choice) {
    const text =
      "range" in choice
        ? choice.range.join("..")
        : choice.values.map((value) => quote(String(value))).join(",");
    if (text) sources.unshift(`${quote(label)}=${text}`);
  }
  return sources.join(" ");
}

/** Whether a cell of the term's column passes it. */
export function testOf({ operator, values, range }: Term): (cell: Cell) => boolean {
  if (operator === "=" || operator === "!=") {
    const texts = new Set(values);
    const numbers = new Set(values.map(numberIn).filter((number) => !Number.isNaN(number)));
    if (values.some((value) => value.toLowerCase() === "nan")) numbers.add(NaN);
    const equals = (cell: Cell): boolean => {
      if (typeof cell !== "number") return cell !== null && texts.has(String(cell));
      return range ? range[0] <= cell && cell <= range[1] : numbers.has(cell);
    };
    return operator === "=" ? equals : (cell) => !equals(cell);
  }
  const bound = numberIn(values[0] ?? "");
  const [below, equal] = [operator.startsWith("<"), operator.endsWith("=")];
  return (cell) =>
    typeof cell === "number" && (cell === bound ? equal : below ? cell < bound : cell > bound);
}

function testOfWord(word: string, columns: Column[]): (row: number) => boolean {
  const wanted = word.toLowerCase();
  const has = (cell: Cell): boolean =>
    typeof cell !== "number" && formatCell(cell).toLowerCase().includes(wanted);
  const texts = columns.filter((column) => column.role !== "metric");
  return (row) => String(row + 1) === word || texts.some(({ cells }) => has(cells[row] ?? null));
}

export interface Matches {
  /** For each row, 1 if it passes every term. */
  mask: Uint8Array;
  count: number;
  /** Why a term was left out, if one was. */
  problem?: string;
}

export function matchTrials(trials: Trials, terms: readonly Term[]): Matches {
  const columns = allColumns(trials);
  const matches: Matches = { mask: new Uint8Array(trials.count).fill(1), count: trials.count };
  for (const term of terms) {
    const [value] = term.values;
    // It is still being typed.
    if (value === undefined) continue;
    let passes: (row: number) => boolean;
    if (term.label === undefined) {
      passes = testOfWord(value, columns);
    } else {
      const column = columns.find(({ label }) => label === term.label);
      if (!column) {
        matches.problem ??= `No column is called “${term.label}”.`;
        continue;
      }
      if (/[<>]/.test(term.operator) && Number.isNaN(numberIn(value))) {
        matches.problem ??= `“${value}” is not a number.`;
        continue;
      }
      const test = testOf(term);
      passes = (row) => test(column.cells[row] ?? null);
    }
    for (let row = 0; row < trials.count; row++) {
      if (!matches.mask[row] || passes(row)) continue;
      matches.mask[row] = 0;
      matches.count--;
    }
  }
  return matches;
}
