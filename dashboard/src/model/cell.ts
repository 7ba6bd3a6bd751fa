// One value of a table, and how such values are shown and sorted.

import { formatNumber } from "./format";

/** `null`: there is no value. A number may be NaN or infinite. */
export type Cell = string | number | boolean | null;

export function formatCell(cell: Cell, digits?: number): string {
  return typeof cell === "number" ? formatNumber(cell, digits) : String(cell ?? "");
}

export const isFiniteNumber = (cell: Cell | undefined): cell is number => Number.isFinite(cell);

const collator = new Intl.Collator("en", { numeric: true });

/** Each value once: numbers first, and then the rest in the order that has "n2" before "n10". */
export function distinct(cells: Iterable<Cell>): Cell[] {
  const all = [...new Set(cells)].filter((cell) => cell !== null && !Number.isNaN(cell));
  const numbers = all.filter((cell) => typeof cell === "number").sort((a, b) => a - b);
  const others = all.filter((cell) => typeof cell !== "number");
  return [...numbers, ...others.sort((a, b) => collator.compare(String(a), String(b)))];
}

/** The indexes of `cells` in order. Equals keep their order. NaN and then `null` always come last. */
export function sortedIndexes(cells: readonly Cell[], descending: boolean): number[] {
  const valued: number[] = [];
  const nans: number[] = [];
  const missing: number[] = [];
  cells.forEach((cell, i) =>
    (cell === null ? missing : Number.isNaN(cell) ? nans : valued).push(i),
  );

  const keys = new Float64Array(cells.length);
  const allNumbers = valued.every((i) => typeof cells[i] === "number");
  const ranks = new Map(allNumbers ? [] : distinct(cells).map((cell, rank) => [cell, rank]));
  for (const i of valued) {
    keys[i] = (allNumbers ? (cells[i] as number) : ranks.get(cells[i]!)!) * (descending ? -1 : 1);
  }
  // Two equal infinities differ by NaN.
  return valued.sort((a, b) => keys[a]! - keys[b]! || a - b).concat(nans, missing);
}
