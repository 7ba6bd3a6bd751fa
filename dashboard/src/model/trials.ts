// All of an experiment's trials, by column. A trial's row is its id less 1.

import type { TrialTable } from "../api_types";
import type { Cell } from "./cell";

export const STATES = ["pending", "running", "paused", "succeeded", "stopped", "failed"] as const;
export type TrialState = (typeof STATES)[number];

/** The columns that every experiment has. */
const OWN = ["trial", "state", "step", "duration", "attempts", "node", "note"] as const;
export type OwnColumn = (typeof OWN)[number];

export interface Column {
  /** Unique in its experiment: the name, with the role if another column has that name too. */
  label: string;
  name: string;
  role: "own" | "parameter" | "metric";
  cells: Cell[];
}

export interface Trials {
  count: number;
  own: Record<OwnColumn, Column>;
  parameters: Column[];
  metrics: Column[];
  moreMetrics: boolean;
  /** Whether its result counts towards the best. */
  ranked: boolean[];
  start: (number | null)[];
  end: (number | null)[];
}

export function noTrials(): Trials {
  const own = OWN.map((name) => [name, { label: name, name, role: "own", cells: [] }]);
  return {
    count: 0,
    own: Object.fromEntries(own) as Trials["own"],
    parameters: [],
    metrics: [],
    moreMetrics: false,
    ranked: [],
    start: [],
    end: [],
  };
}

export function allColumns(trials: Trials): Column[] {
  return [...Object.values(trials.own), ...trials.parameters, ...trials.metrics];
}

function columnFor(trials: Trials, role: "parameter" | "metric", name: string): Column {
  const columns = role === "parameter" ? trials.parameters : trials.metrics;
  const known = columns.find((column) => column.name === name);
  if (known) return known;
  const taken = new Set(allColumns(trials).map((column) => column.label));
  let label = name;
  while (taken.has(label)) label += `:${role}`;
  const column = { label, name, role, cells: new Array<Cell>(trials.count).fill(null) };
  columns.push(column);
  return column;
}

function applyTable(trials: Trials, table: TrialTable): void {
  const rows = table.id.map((id) => id - 1);
  trials.count = rows.reduce((count, row) => Math.max(count, row + 1), trials.count);
  trials.moreMetrics = table.moreMetrics;
  const put = <T>(cells: T[], blank: T, valueAt: (i: number) => T): void => {
    while (cells.length < trials.count) cells.push(blank);
    rows.forEach((row, i) => (cells[row] = valueAt(i)));
  };

  const { own } = trials;
  put(trials.ranked, false, (i) => table.ranked[i] === 1);
  put(trials.start, null, (i) => table.start[i] ?? null);
  put(trials.end, null, (i) => table.end[i] ?? null);
  put(own.trial.cells, null, (i) => table.id[i]!);
  put(own.state.cells, null, (i) => STATES[table.state[i]! - 1] ?? null);
  put(own.step.cells, null, (i) => table.step[i]!);
  put(own.attempts.cells, null, (i) => table.attempts[i]!);
  put(own.node.cells, null, (i) => table.node[i] || null);
  put(own.note.cells, null, (i) => table.note[i] || null);
  put(own.duration.cells, null, (i) => {
    const [start, end] = [table.start[i], table.end[i]];
    return start == null || end == null ? null : Math.max(0, end - start);
  });

  const given = new Map<Column, Cell[]>();
  for (const { name, values } of table.parameters) {
    given.set(columnFor(trials, "parameter", name), values);
  }
  for (const { name, values } of table.metrics) {
    const numbers = values.map((value) => (value === null ? null : Number(value)));
    given.set(columnFor(trials, "metric", name), numbers);
  }
  // A column that the table leaves out has no value in these rows, even if it had one before.
  for (const column of [...trials.parameters, ...trials.metrics]) {
    const values = given.get(column);
    put(column.cells, null, (i) => values?.[i] ?? null);
  }
}

/**
 * Returns `trials` itself if the tables change nothing. Otherwise the result is a new object that
 * has taken over its arrays, so that a poll costs only as much as has changed.
 */
export function applyTables(trials: Trials, tables: readonly TrialTable[]): Trials {
  for (const table of tables) {
    if (!table.reset && table.id.length === 0) continue;
    trials = table.reset ? noTrials() : { ...trials };
    applyTable(trials, table);
  }
  return trials;
}
