// How the trials compare by one metric.

import type { ExperimentStatus } from "../api_types";
import { isFiniteNumber, sortedIndexes } from "./cell";
import type { Column, Trials } from "./trials";

export interface Aim {
  metric: string;
  maximize: boolean;
}

/** The first ranks the trials. */
export function aimsOf({ objective, moreObjectives }: ExperimentStatus): Aim[] {
  return [objective, ...moreObjectives].flatMap((one) => {
    const metric = one?.maximize || one?.minimize;
    return metric ? [{ metric, maximize: Boolean(one?.maximize) }] : [];
  });
}

export interface Ranking {
  column: Column;
  /** Absent if the metric is no objective. Then the highest comes first, and none is "best". */
  aim?: Aim;
  /** The rows whose results count, best first. Of equals, the lowest id. */
  rows: number[];
}

export function rankTrials(trials: Trials, column: Column, aims: Aim[]): Ranking {
  const aim = aims.find(({ metric }) => metric === column.name);
  const counted = column.cells.map((cell, row) =>
    isFiniteNumber(cell) && (!aim || trials.ranked[row]) ? cell : null,
  );
  const rows = sortedIndexes(counted, aim?.maximize ?? true).filter((row) => counted[row] !== null);
  return { column, aim, rows };
}

/** The rows that were the best when they came, in order. `when` has a number for each row. */
export function records(ranking: Ranking, when: readonly unknown[]): number[] {
  const found: number[] = [];
  let earliest = Infinity;
  for (const row of ranking.rows) {
    const time = when[row];
    if (typeof time !== "number" || time >= earliest) continue;
    earliest = time;
    found.push(row);
  }
  return found.reverse();
}

// A row's shade says how to draw it. From FIRST_RANK on, the higher is the better.
export const FILTERED_OUT = 0;
export const UNRANKED = 1;
export const FIRST_RANK = 2;
export const RANKS = 8;

/** Shades go by rank and not by value, so that one wild result does not make the rest look alike. */
export function shadesOf(ranking: Ranking | undefined, mask: Uint8Array): Uint8Array {
  const shades = mask.map((passes) => (passes ? UNRANKED : FILTERED_OUT));
  if (!ranking) return shades;
  const { rows, column } = ranking;
  let firstEqual = 0;
  rows.forEach((row, place) => {
    if (column.cells[row] !== column.cells[rows[firstEqual]!]) firstEqual = place;
    // The root gives more of the shades to the best.
    const fromTop = Math.floor(Math.sqrt(firstEqual / rows.length) * RANKS);
    if (mask[row]) shades[row] = FIRST_RANK + RANKS - 1 - fromTop;
  });
  return shades;
}

/** From 0 to 1, and always the same for a row. Unlike every n-th row, it favours no part of a grid. */
export function lotOf(row: number): number {
  let bits = Math.imul(row + 1, 0x9e3779b1);
  bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b);
  return ((bits ^ (bits >>> 13)) >>> 0) / 2 ** 32;
}

/** Of the rows that pass `mask`: the `best` best, and about `others` drawn from the rest. */
export function sampleRows(
  ranking: Ranking | undefined,
  mask: Uint8Array,
  best: number,
  others: number,
): number[] {
  const chosen = new Set<number>();
  for (const row of ranking?.rows ?? []) {
    if (chosen.size === best) break;
    if (mask[row]) chosen.add(row);
  }
  const left = mask.reduce((sum, passes) => sum + passes, 0) - chosen.size;
  const share = (best + others - chosen.size) / left;
  mask.forEach((passes, row) => passes && lotOf(row) < share && chosen.add(row));
  return [...chosen];
}
