// How a trial looks, the same in every chart.

import type { VNode } from "preact";
import { type Cell, formatCell } from "../../model/cell";
import type { Mark } from "../../model/marks";
import { FILTERED_OUT } from "../../model/ranking";
import { Badge, Facts } from "../../parts/basics";
import type { Study } from "./study";

export interface Look {
  colour: string;
  size: number;
  opacity: number;
  /** The higher is drawn on top. */
  layer: number;
}

/** Of a trial's line, as one of `count`. */
export function lookOf(
  { shades, colours, best, selected }: Study,
  row: number,
  count: number,
): Look {
  if (row === selected) return { colour: colours.text, size: 2.5, opacity: 1, layer: 101 };
  const shade = shades[row]!;
  if (row === best && shade !== FILTERED_OUT) {
    return { colour: colours.best, size: 2.5, opacity: 1, layer: 100 };
  }
  const [size, opacity] = count > 300 ? [1, 0.45] : count > 80 ? [1, 0.7] : [1.5, 0.8];
  return { colour: colours.shades[shade]!, size, opacity, layer: shade };
}

/** A dot for each trial. `x` and `y` have a cell for each row. */
export function dotsOf(study: Study, x: readonly Cell[], y: readonly Cell[]): Mark[] {
  const { trials, colours, rowsByShade, best, selected } = study;
  const size = trials.count > 5000 ? 1.25 : trials.count > 300 ? 2.25 : 3.5;
  const dots = { kind: "dots", x, y, rowOf: (row: number) => row } as const;
  const marks = rowsByShade.map((only, shade): Mark => {
    const rowOf = shade === FILTERED_OUT ? undefined : dots.rowOf;
    return { ...dots, only, colour: colours.shades[shade]!, size, opacity: 0.85, rowOf };
  });
  for (const row of [best, selected]) {
    if (row === undefined) continue;
    marks.push({ ...dots, only: [row], colour: colours.surface, size: 6.5 });
    marks.push({ ...dots, only: [row], colour: lookOf(study, row, 1).colour, size: 5 });
  }
  return marks;
}

export function Legend({ study: { ranking, best } }: { study: Study }): VNode | null {
  if (!ranking) return null;
  return (
    <span class="legend" aria-hidden="true">
      {ranking.aim ? "worse" : "lower"}
      <span class="ramp" />
      {ranking.aim ? "better" : "higher"}
      {best !== undefined && <span class="key best">best</span>}
    </span>
  );
}

const MOST_TIP_PARAMETERS = 6;

interface TipProps {
  study: Study;
  row: number;
  /** In place of its result. */
  facts?: [string, Cell][];
}

export function TrialTip({ study: { trials, ranking }, row, facts }: TipProps): VNode {
  const result = ranking && !facts ? [ranking.column] : [];
  const columns = [...result, ...trials.parameters.slice(0, MOST_TIP_PARAMETERS)];
  const own = columns.map(({ label, cells }): [string, Cell] => [label, cells[row] ?? null]);
  return (
    <>
      <header>
        <b>Trial {row + 1}</b> <Badge state={String(trials.own.state.cells[row])} />
      </header>
      <Facts of={[...(facts ?? []), ...own].map(([name, cell]) => [name, formatCell(cell)])} />
    </>
  );
}
