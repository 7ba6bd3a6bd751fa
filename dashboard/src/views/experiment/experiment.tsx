// One experiment, live or from a report.

import type { VNode } from "preact";
import type { ExperimentDetails } from "../../api_types";
import { amendRoute, route } from "../../data/location";
import { usePoll } from "../../data/poll";
import type { Source } from "../../data/source";
import { formatCount, plural } from "../../model/format";
import { type Trials, applyTables, noTrials } from "../../model/trials";
import { Failure, Loading, Notice, Search, Switch, useTitle } from "../../parts/basics";
import { Actions } from "./actions";
import { BestSoFar, Coordinates, EachParameter } from "./comparisons";
import { LearningCurves, hasCurves } from "./curves";
import { Failures } from "./failures";
import { Legend } from "./looks";
import { type Study, useStudy } from "./study";
import { Summary } from "./summary";
import { TrialPanel } from "./trial";
import { TrialsTable } from "./trials_table";

interface Loaded {
  details: ExperimentDetails;
  trials: Trials;
  cursor?: string;
}

async function load(source: Source, last: Loaded | undefined): Promise<Loaded> {
  const details = await source.details();
  const tables = await source.tables(last?.cursor);
  const trials = applyTables(last?.trials ?? noTrials(), tables);
  return { details, trials, cursor: tables.at(-1)?.cursor };
}

/** What applies to every chart, and to the table. */
function Controls({ study }: { study: Study }): VNode {
  const { filter = "" } = route.use();
  const { trials, ranking, matches } = study;
  const example = ranking ? ` ${ranking.column.label}${ranking.aim?.maximize ? ">" : "<"}0.5` : "";
  return (
    <div class="controls">
      <Search
        label="Filter the trials"
        hint={`Filter, as in: state=succeeded${example}`}
        value={filter}
        onChange={(filter) => amendRoute({ filter })}
      />
      <output class={matches.problem ? "error" : "note"}>
        {matches.problem ??
          (filter ? `${formatCount(matches.count)} of ` : "") + plural(trials.count, "trial")}
      </output>
      <Legend study={study} />
      {ranking && (
        <select
          aria-label="Metric"
          value={ranking.column.name}
          onChange={(event) => amendRoute({ metric: event.currentTarget.value, scale: undefined })}
        >
          {trials.metrics.map(({ name }) => (
            <option value={name}>{name}</option>
          ))}
        </select>
      )}
      {ranking?.canBeLog && (
        <Switch
          label="Scale"
          options={["linear", "log"]}
          value={ranking.axis.log ? "log" : "linear"}
          onChange={(scale) => amendRoute({ scale })}
        />
      )}
    </div>
  );
}

interface Props {
  source: Source;
  /** What a report lacks. */
  caveats?: string[];
}

function Body(props: Props & Loaded & { error?: Error; refresh(): void }): VNode {
  const { source, details, trials } = props;
  const { status } = details;
  const study = useStudy(details, trials);
  const { ranking, selected } = study;
  // A zoom means nothing on another metric or scale.
  const key = `${ranking?.column.name} ${ranking?.axis.log}`;
  useTitle(status.id);
  return (
    <div class="experiment">
      <div class="stack">
        <Failure error={props.error} />
        <Summary details={details} trials={trials} now={source.now()}>
          {source.live && <Actions status={status} onChange={props.refresh} />}
        </Summary>
        <Failures status={status} />
        <Controls study={study} />
        <div class="charts" key={key}>
          {ranking && hasCurves(trials) && <LearningCurves source={source} study={study} />}
          {ranking && <BestSoFar study={study} />}
          <Coordinates study={study} />
        </div>
        <TrialsTable study={study} status={status} />
        {ranking && <EachParameter key={`each ${key}`} study={study} />}
        <Notice tone="idle">{props.caveats?.join(" ")}</Notice>
      </div>
      {selected !== undefined && (
        <TrialPanel key={selected} source={source} trials={trials} row={selected} />
      )}
    </div>
  );
}

export function ExperimentView(props: Props): VNode {
  const { source } = props;
  const { value, error, refresh } = usePoll<Loaded>((last) => load(source, last), source.live);
  if (!value) return <Loading error={error} />;
  return <Body {...props} {...value} error={error} refresh={refresh} />;
}
