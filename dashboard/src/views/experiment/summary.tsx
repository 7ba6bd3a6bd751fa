// An experiment at a glance: its state, its progress and its best trial.

import type { ComponentChildren, VNode } from "preact";
import type { Experiment, ExperimentDetails, ExperimentStatus } from "../../api_types";
import { amendRoute } from "../../data/location";
import { formatCell } from "../../model/cell";
import { formatCount, formatDate, formatNumber, formatResources } from "../../model/format";
import { secondsOf, shellQuote } from "../../model/format";
import { withChoice } from "../../model/query";
import { aimsOf } from "../../model/ranking";
import { hrefOf } from "../../model/route";
import type { Trials } from "../../model/trials";
import { Badge, Facts, Notice, toneOf } from "../../parts/basics";
import { Progress, doneOf, elapsedOf, tallyOf } from "../progress";
import { selectRow } from "./study";

const MOST_PARAMETERS = 12;

export function TrialLink({ id }: { id: string }): VNode {
  return (
    <button class="link" onClick={() => selectRow(Number(id) - 1)}>
      trial {id}
    </button>
  );
}

function Best({ status, trials }: { status: ExperimentStatus; trials: Trials }): VNode | null {
  const { best, objective } = status;
  const [aim] = aimsOf(status);
  if (!aim) return null;
  const parameters = trials.parameters.slice(0, MOST_PARAMETERS);
  return (
    <section class="card tile best-trial" aria-label="Best trial">
      <div>
        <span class="note">
          {aim.maximize ? "Highest" : "Lowest"} {aim.metric}
          {objective?.goal !== undefined && ` (goal ${formatNumber(Number(objective.goal))})`}
        </span>
        <span>
          <b>{best ? formatNumber(Number(best.metrics[aim.metric])) : "–"}</b>{" "}
          {best ? <TrialLink id={best.id} /> : <span class="note">no trial has a result</span>}
        </span>
      </div>
      {best && (
        <Facts
          class="figures minor"
          of={parameters.map(({ name, cells }) => [name, formatCell(cells[+best.id - 1] ?? null)])}
        />
      )}
    </section>
  );
}

function Tally({ status, now }: { status: ExperimentStatus; now: number }): VNode {
  const elapsed = elapsedOf(status, now);
  return (
    <section class="card tile" aria-label="Progress">
      <span>
        <b>{doneOf(status)}</b> trials done <span class="note">{elapsed && `in ${elapsed}`}</span>
      </span>
      <Progress status={status} />
      <span class="keys">
        {tallyOf(status).map(([state, count]) => (
          <button
            class={`key link ${toneOf(state)}`}
            title="Show only these"
            onClick={() => amendRoute({ filter: withChoice("", "state", { values: [state] }) })}
          >
            {formatCount(count)} {state}
          </button>
        ))}
      </span>
    </section>
  );
}

function Settings({ experiment, status }: ExperimentDetails): VNode {
  const { command, scheduler } = experiment;
  const line = command ? command.shell || command.args.map(shellQuote).join(" ") : "";
  return (
    <details class="settings">
      <summary>Settings</summary>
      <Facts
        of={[
          ["Command", line && <code>{line}</code>],
          ["Function", experiment.function?.name],
          ["Search", experiment.search],
          ["Early stopping", schedulerOf(scheduler)],
          ["Each trial gets", formatResources(experiment.resources)],
          ["At once", experiment.parallel],
          ["Timeout", experiment.timeout],
          ["Retries", experiment.retries || ""],
          ["Submitted", status.submitTime && formatDate(secondsOf(status.submitTime))],
          ["Folder", status.folder && <code>{status.folder}</code>],
        ]}
      />
    </details>
  );
}

/** Its kind is the member that has settings of its own. */
function schedulerOf(scheduler: Experiment["scheduler"] = {}): string | undefined {
  return Object.keys(scheduler).find(
    (key) => key !== "objective" && scheduler[key] instanceof Object,
  );
}

interface Props {
  details: ExperimentDetails;
  trials: Trials;
  now: number;
  /** The buttons, which only a page with a head has. */
  children: ComponentChildren;
}

export function Summary({ details, trials, now, children }: Props): VNode {
  const { status } = details;
  return (
    <>
      <header class="heading">
        <h1>{status.id}</h1>
        <Badge state={status.state} />
        <span class="note">{status.state !== "FAILED" && status.stateReason}</span>
        {children}
      </header>
      <Notice tone="bad">{status.state === "FAILED" && status.stateReason}</Notice>
      <Notice tone="warn">{status.notice}</Notice>
      <div class="summary">
        <Tally status={status} now={now} />
        <Best status={status} trials={trials} />
      </div>
      <div class="footnotes">
        <Settings {...details} />
        {status.waitReason && (
          <p class="key warn">
            {status.waitReason} {children && <a href={hrefOf({})}>See the cluster</a>}
          </p>
        )}
      </div>
    </>
  );
}
