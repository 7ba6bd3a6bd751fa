// Trials for the tests.

import type { TrialTable } from "../src/api_types";
import { type Trials, applyTables, noTrials } from "../src/model/trials";

/** A trial for each state that is given, with ids from 1 unless they are given too. */
export function tableOf(given: Partial<TrialTable> & Pick<TrialTable, "state">): TrialTable {
  const each = <T>(value: T): T[] => given.state.map(() => value);
  return {
    cursor: "",
    reset: false,
    more: false,
    total: given.state.length,
    id: given.state.map((_, i) => i + 1),
    ranked: given.state.map((state) => Number(state === 4)),
    attempts: each(1),
    step: each(1),
    node: each(""),
    start: each(null),
    end: each(null),
    note: each(""),
    parameters: [],
    metrics: [],
    moreMetrics: false,
    ...given,
  };
}

export const trialsOf = (given: Parameters<typeof tableOf>[0]): Trials =>
  applyTables(noTrials(), [tableOf(given)]);
