// Which parameters are worth a chart, and which axis suits each.

import type { Experiment, Value } from "../api_types";
import { type Axis, categoryAxis, extentOf, numberAxis, suitsLog } from "./axis";
import { type Cell, distinct } from "./cell";
import type { Column } from "./trials";

export interface Dimension {
  column: Column;
  axis: Axis;
}

type Declaration = Experiment["parameters"][number];

/** A list of up to this many numbers is spaced evenly, with a label for each. */
const MOST_CHOICES = 8;

/** As the table of trials has it. */
function cellOf({ text, integer, real, boolean }: Value): Cell {
  if (integer !== undefined) return Number.isSafeInteger(+integer) ? +integer : integer;
  return real !== undefined ? Number(real) : (text ?? boolean ?? null);
}

/** It spans what was declared too, so that it stands still while trials come in. */
function axisOf(column: Column, declared: Declaration | undefined): Axis | undefined {
  const range = declared?.range;
  const listed = range ? [+range.min, +range.max] : (declared?.values.map(cellOf) ?? []);
  const cells = column.cells.concat(listed);
  const isNumeric = cells.every((cell) => cell === null || Number.isFinite(cell));
  if (!isNumeric || (!range && listed.length > 0 && listed.length <= MOST_CHOICES)) {
    const values = distinct(cells);
    return values.length > 1 ? categoryAxis(values) : undefined;
  }
  const extent = extentOf(cells);
  if (extent[0] >= extent[1]) return undefined;
  if (range ? range.log : suitsLog(cells)) return numberAxis(extent, "log");
  const isWhole = cells.every((cell) => cell === null || Number.isInteger(cell));
  return numberAxis(extent, isWhole ? "whole" : "linear");
}

/** The parameters that vary. */
export function dimensionsOf(parameters: Column[], declarations: Declaration[]): Dimension[] {
  return parameters.flatMap((column) => {
    const declared = declarations.find(({ name }) => name === column.name);
    const axis = axisOf(column, declared);
    return axis ? [{ column, axis }] : [];
  });
}
