// All that the parts of an experiment's view share: its trials, as ranked, filtered and coloured.

import { useMemo } from "preact/hooks";
import type { ExperimentDetails } from "../../api_types";
import { type Palette, palette } from "../../charts/palette";
import { amendRoute, route } from "../../data/location";
import { type Axis, extentOf, numberAxis, suitsLog } from "../../model/axis";
import { type Dimension, dimensionsOf } from "../../model/dimensions";
import { type Matches, type Term, matchTrials, parseQuery } from "../../model/query";
import { type Aim, type Ranking, aimsOf, rankTrials, shadesOf } from "../../model/ranking";
import type { Trials } from "../../model/trials";

/** It is a new object whenever anything in it changes, so it is all that a memo need depend on. */
export interface Study {
  trials: Trials;
  aims: Aim[];
  dimensions: Dimension[];
  /** By the metric that is shown. Absent until some trial has reported one. */
  ranking?: Ranking & { axis: Axis; canBeLog: boolean };
  terms: Term[];
  matches: Matches;
  /** Each row's shade, and each shade's rows. */
  shades: Uint8Array;
  rowsByShade: number[][];
  colours: Palette;
  /** Rows. The best is by the metric that is shown, if that is an objective. */
  best?: number;
  selected?: number;
}

export const selectRow = (row: number): void => amendRoute({ trial: String(row + 1) });

export function useStudy({ status, experiment }: ExperimentDetails, trials: Trials): Study {
  const { metric, scale, filter = "", trial } = route.use();
  const colours = palette.use();
  // An experiment's objectives never change.
  const aims = useMemo(() => aimsOf(status), [status.id]);
  const dimensions = useMemo(
    () => dimensionsOf(trials.parameters, experiment.parameters),
    [trials],
  );
  const ranking = useMemo(() => {
    const column = trials.metrics.find(({ name }) => name === metric) ?? trials.metrics[0];
    if (!column) return undefined;
    const extent = extentOf(column.cells);
    const isLog = scale ? scale === "log" : suitsLog(column.cells);
    const axis = numberAxis(extent, isLog ? "log" : "linear");
    return { ...rankTrials(trials, column, aims), axis, canBeLog: extent[0] > 0 };
  }, [trials, metric, scale]);

  const filtered = useMemo(() => {
    const terms = parseQuery(filter);
    const matches = matchTrials(trials, terms);
    const shades = shadesOf(ranking, matches.mask);
    const rowsByShade = colours.shades.map((): number[] => []);
    shades.forEach((shade, row) => rowsByShade[shade]!.push(row));
    const best = ranking?.aim && ranking.rows[0];
    return {
      trials,
      aims,
      dimensions,
      ranking,
      terms,
      matches,
      shades,
      rowsByShade,
      colours,
      best,
    };
  }, [trials, ranking, filter, colours]);

  return useMemo(() => {
    const row = Number(trial) - 1;
    return { ...filtered, selected: trials.own.trial.cells[row] ? row : undefined };
  }, [filtered, trial]);
}
