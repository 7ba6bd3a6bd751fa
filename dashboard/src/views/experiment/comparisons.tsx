// The charts that set trials' results side by side.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Parallel } from "../../charts/parallel";
import { Plot } from "../../charts/plot";
import { amendRoute, route } from "../../data/location";
import { extentOf, numberAxis } from "../../model/axis";
import { type Dimension, dimensionsOf } from "../../model/dimensions";
import { formatCount, plural } from "../../model/format";
import type { Mark } from "../../model/marks";
import { withChoice } from "../../model/query";
import { FILTERED_OUT, records, sampleRows } from "../../model/ranking";
import { Card, Switch, useFirst } from "../../parts/basics";
import { useDeferred } from "../../parts/deferred";
import { TrialTip, dotsOf, lookOf } from "./looks";
import { type Study, selectRow } from "./study";

/** Needs a ranking. */
export function BestSoFar({ study }: { study: Study }): VNode {
  const [by, setBy] = useState<"trial" | "time">("trial");
  const { trials, colours } = study;
  const ranking = study.ranking!;
  const figure = useMemo(() => {
    const [start] = extentOf(trials.start);
    const when =
      by === "trial" ? trials.own.trial.cells : trials.end.map((end) => end && end - start);
    const extent = extentOf(when);
    const rows = ranking.aim ? records(ranking, when) : [];
    const values = rows.map((row) => ranking.column.cells[row]!);
    const steps: Mark = {
      kind: "steps",
      x: [...rows.map((row) => when[row]!), extent[1]],
      y: [...values, values.at(-1) ?? null],
      colour: colours.best,
      size: 2,
    };
    const marks = dotsOf(study, when, ranking.column.cells);
    marks.splice(colours.shades.length, 0, steps);
    return { x: numberAxis(extent, by === "trial" ? "whole" : "seconds"), y: ranking.axis, marks };
  }, [study, by]);
  const { name } = ranking.column;
  return (
    <Card
      title={ranking.aim ? "Best so far" : "Results"}
      note={name}
      tools={<Switch label="Across" options={["trial", "time"]} value={by} onChange={setBy} />}
    >
      <Plot
        key={by}
        figure={figure}
        label={`${name} by ${by}`}
        describe={(_, row) => <TrialTip study={study} row={row} />}
        onPick={selectRow}
      />
    </Card>
  );
}

// More lines would be slow to draw, and would show no more.
const [BEST_LINES, OTHER_LINES, FILTERED_LINES] = [200, 800, 300];

export function Coordinates(props: { study: Study }): VNode | null {
  const study = useDeferred(props.study);
  const { ranking, matches, terms, selected } = study;
  const drawn = useMemo(() => {
    const rows = sampleRows(ranking, matches.mask, BEST_LINES, OTHER_LINES);
    const rest = study.shades.map((shade) => Number(shade === FILTERED_OUT));
    const all = new Set([...rows, ...sampleRows(undefined, rest, 0, FILTERED_LINES)]);
    if (selected !== undefined) all.add(selected);
    return {
      count: rows.length,
      dimensions: ranking ? [...study.dimensions, ranking] : study.dimensions,
      strands: [...all]
        .map((row) => ({ row, ...lookOf(study, row, rows.length) }))
        .sort((a, b) => a.layer - b.layer),
    };
  }, [study]);
  if (drawn.dimensions.length < 2) return null;
  const sample = drawn.count < matches.count ? `${formatCount(drawn.count)} of the trials; ` : "";
  return (
    <Card title="Parallel coordinates" note={`${sample}drag along an axis to filter`}>
      <Parallel
        dimensions={drawn.dimensions}
        strands={drawn.strands}
        terms={terms}
        label={`${plural(drawn.count, "trial")} across their parameters`}
        describe={(row) => <TrialTip study={study} row={row} />}
        onPick={selectRow}
        onBrush={(label, choice) =>
          amendRoute({ filter: withChoice(route.value.filter ?? "", label, choice) })
        }
      />
    </Card>
  );
}

function Scatter({ study, across: { column, axis } }: { study: Study; across: Dimension }): VNode {
  const ranking = study.ranking!;
  const figure = useMemo(
    () => ({ x: axis, y: ranking.axis, marks: dotsOf(study, column.cells, ranking.column.cells) }),
    [study],
  );
  return (
    <figure>
      <figcaption>{column.label}</figcaption>
      <Plot
        figure={figure}
        label={`${ranking.column.name} against ${column.label}`}
        describe={(_, row) => <TrialTip study={study} row={row} />}
        onPick={selectRow}
      />
    </figure>
  );
}

/** Needs a ranking. Other objectives come after the parameters, to show what trades against what. */
export function EachParameter({ study }: { study: Study }): VNode | null {
  const { trials, aims } = study;
  const { column } = study.ranking!;
  const others = useMemo(() => {
    const objectives = trials.metrics.filter(({ name }) => aims.some((aim) => aim.metric === name));
    return dimensionsOf(
      objectives.filter((other) => other !== column),
      [],
    );
  }, [trials]);
  const [shown, more] = useFirst([...study.dimensions, ...others], 8);
  if (shown.length === 0) return null;
  return (
    <Card title="Each parameter" note={`against ${column.name}`}>
      <div class="multiples">
        {shown.map((across) => (
          <Scatter key={across.column.label} study={study} across={across} />
        ))}
      </div>
      {more}
    </Card>
  );
}
