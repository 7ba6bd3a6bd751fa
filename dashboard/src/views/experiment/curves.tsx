// Learning curves: one metric of many trials, and many metrics of one.

import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Curve } from "../../api_types";
import { palette } from "../../charts/palette";
import { type Figure, Plot } from "../../charts/plot";
import { usePoll } from "../../data/poll";
import type { Source } from "../../data/source";
import { extentOf, numberAxis, suitsLog } from "../../model/axis";
import { formatCell } from "../../model/cell";
import { formatCount, formatSeconds, plural } from "../../model/format";
import type { Mark } from "../../model/marks";
import { sampleRows } from "../../model/ranking";
import type { Trials } from "../../model/trials";
import { Card, Failure, Switch, useFirst } from "../../parts/basics";
import { TrialTip, lookOf } from "./looks";
import { type Study, selectRow } from "./study";

const [BEST_CURVES, OTHER_CURVES, RUNNING_CURVES] = [25, 45, 20];

/** Whether some trial has reported more than once. */
export const hasCurves = ({ own }: Trials): boolean =>
  own.step.cells.some((step) => Number(step) > 1);

/** It changes whenever the trial's curves may have. */
export function progressOf({ own, metrics }: Trials, row: number): string {
  return [own.state, own.attempts, own.step, ...metrics].map(({ cells }) => cells[row]).join();
}

type Across = "step" | "time";

function markOf(curve: Curve, across: Across, look: Pick<Mark, "colour" | "size">): Mark {
  const isLone = curve.value.length === 1;
  return {
    ...look,
    kind: isLone ? "dots" : "line",
    size: look.size + (isLone ? 1 : 0),
    x: across === "step" ? curve.step : curve.seconds,
    y: curve.value.map(Number),
    rowOf: () => curve.trial - 1,
  };
}

function figureOf(marks: Mark[], across: Across, isLog: boolean): Figure {
  const extent = (side: "x" | "y") => extentOf(...marks.map((mark) => mark[side]));
  return {
    x: numberAxis(extent("x"), across === "step" ? "whole" : "seconds", 0.015),
    y: numberAxis(extent("y"), isLog ? "log" : "linear"),
    marks,
  };
}

function rowsToShow({ trials, ranking, matches: { mask }, selected }: Study): number[] {
  const { cells } = trials.own.state;
  const running = mask.map((passes, row) => Number(passes && cells[row] === "running"));
  const rows = new Set([
    ...sampleRows(ranking, mask, BEST_CURVES, OTHER_CURVES),
    ...sampleRows(undefined, running, 0, RUNNING_CURVES),
  ]);
  return [...(selected === undefined ? rows : rows.add(selected))];
}

/** By row. */
type Held = ReadonlyMap<number, { progress: string; curve?: Curve }>;

/** Asks only for the curves that `held` lacks, or that have moved on. */
async function loadCurves(source: Source, study: Study, held: Held = new Map()): Promise<Held> {
  const wanted = rowsToShow(study).map((row) => [row, progressOf(study.trials, row)] as const);
  const stale = wanted.filter(([row, progress]) => held.get(row)?.progress !== progress);
  if (stale.length === 0 && wanted.length === held.size) return held;
  const ids = stale.map(([row]) => row + 1);
  const fresh = ids.length > 0 ? await source.curves(ids, study.ranking!.column.name) : [];
  return new Map(
    wanted.map(([row, progress]) => {
      const isKept = !ids.includes(row + 1);
      const curve = isKept ? held.get(row)!.curve : fresh.find(({ trial }) => trial === row + 1);
      return [row, { progress, curve }];
    }),
  );
}

/** Needs a ranking, and another key for another metric. */
export function LearningCurves({ source, study }: { source: Source; study: Study }): VNode {
  const [across, setAcross] = useState<Across>("step");
  const polled = usePoll<Held>((held) => loadCurves(source, study, held), source.live);
  useEffect(polled.refresh, [study]);

  const { column, axis } = study.ranking!;
  const figure = useMemo(() => {
    const curves = [...(polled.value?.values() ?? [])].flatMap(({ curve }) => curve ?? []);
    const marks = curves
      .map((curve) => ({ curve, look: lookOf(study, curve.trial - 1, curves.length) }))
      .sort((a, b) => a.look.layer - b.look.layer)
      .map(({ curve, look }) => markOf(curve, across, look));
    return figureOf(marks, across, Boolean(axis.log));
  }, [polled.value, study, across]);

  const count = figure.marks.length;
  const sample = count < study.matches.count ? `, for ${formatCount(count)} of the trials` : "";
  return (
    <Card
      title="Learning curves"
      note={column.name + sample}
      tools={
        <Switch label="Across" options={["step", "time"]} value={across} onChange={setAcross} />
      }
    >
      <Failure error={polled.error} />
      <Plot
        key={across}
        figure={figure}
        label={`${plural(count, "curve")} of ${column.name}`}
        describe={({ x, y, rowOf }, i) => (
          <TrialTip
            study={study}
            row={rowOf!(i)}
            facts={[
              [across, across === "step" ? x[i]! : formatSeconds(Number(x[i]))],
              [column.name, y[i]!],
            ]}
          />
        )}
        onPick={selectRow}
      />
    </Card>
  );
}

function OneCurve({ curve }: { curve: Curve }): VNode {
  const { accent } = palette.use();
  const figure = useMemo(() => {
    const mark = markOf(curve, "step", { colour: accent, size: 1.5 });
    return figureOf([mark], "step", suitsLog(mark.y));
  }, [curve, accent]);
  return (
    <figure>
      <figcaption>{curve.metric}</figcaption>
      <Plot
        figure={figure}
        label={`${curve.metric} over ${plural(curve.reports, "report")}`}
        describe={({ x, y }, i) => `${formatCell(y[i]!)} at step ${x[i]}`}
      />
    </figure>
  );
}

export function TrialCurves({ curves }: { curves: Curve[] }): VNode | null {
  const [shown, more] = useFirst(
    curves.filter((curve) => curve.reports > 1),
    2,
  );
  if (shown.length === 0) return null;
  return (
    <section>
      <div class="multiples">
        {shown.map((curve) => (
          <OneCurve key={curve.metric} curve={curve} />
        ))}
      </div>
      {more}
    </section>
  );
}
