// One trial, beside its experiment: its values, its error, its curves and its log.

import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Curve, TrialDetails } from "../../api_types";
import { amendRoute } from "../../data/location";
import { usePoll } from "../../data/poll";
import type { Source } from "../../data/source";
import { formatCell } from "../../model/cell";
import { formatDate, formatSeconds } from "../../model/format";
import type { Column, Trials } from "../../model/trials";
import { Badge, Facts, Failure, Notice } from "../../parts/basics";
import { TrialCurves, progressOf } from "./curves";
import { Log } from "./log";

interface Props {
  source: Source;
  trials: Trials;
  row: number;
}

interface Loaded {
  progress: string;
  details?: TrialDetails;
  curves: Curve[];
  why: string;
}

async function load({ source, trials, row }: Props, last: Loaded | undefined): Promise<Loaded> {
  const progress = progressOf(trials, row);
  const state = trials.own.state.cells[row];
  const why = state === "pending" || state === "paused" ? await source.why(row + 1) : "";
  if (last?.progress === progress) return last.why === why ? last : { ...last, why };
  const [details, curves] = await Promise.all([source.trial(row + 1), source.curves([row + 1])]);
  return { progress, details, curves, why };
}

/** With every digit, since they may be copied from here. */
function Values({ title, of, row }: { title: string; of: Column[]; row: number }): VNode | null {
  const given = of.filter(({ cells }) => cells[row] !== null);
  if (given.length === 0) return null;
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      <Facts of={given.map(({ name, cells }) => [name, String(cells[row]) || '""'])} />
    </section>
  );
}

const close = (): void => amendRoute({ trial: undefined });

/** Give it another key for another row. */
export function TrialPanel(props: Props): VNode {
  const { source, trials, row } = props;
  const { value, error } = usePoll<Loaded>((last) => load(props, last), source.live);
  useEffect(() => {
    const onKey = ({ key }: KeyboardEvent): void => {
      if (key === "Escape" && !document.querySelector("dialog")) close();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);

  const { own } = trials;
  const text = (column: Column): string => formatCell(column.cells[row] ?? null);
  const [title, state, note] = [`Trial ${row + 1}`, text(own.state), text(own.note)];
  const details = value?.details;
  const start = trials.start[row];
  const end = state === "running" ? Math.floor(source.now()) : trials.end[row];
  const reason = note || details?.reason;
  return (
    <aside class="panel" aria-label={title}>
      <header class="heading">
        <h2>{title}</h2>
        <Badge state={state} />
        <span class="note">{details?.name}</span>
        <button class="small" title="Escape" onClick={close}>
          Close
        </button>
      </header>
      <Failure error={error} />
      <Notice tone="warn">{value?.why ?? ""}</Notice>
      <Notice tone={state === "failed" ? "bad" : "idle"}>{reason && `${title} ${reason}`}</Notice>
      {/* Any other last output is the end of the log. */}
      {details?.error?.kind === "RAISED" && (
        <pre aria-label="Traceback">{details.error.lastOutput}</pre>
      )}
      <Values title="Parameters" of={trials.parameters} row={row} />
      <Values title="Metrics" of={trials.metrics} row={row} />
      <TrialCurves curves={value?.curves ?? []} />
      <Log source={source} trial={row + 1} attempts={Number(text(own.attempts))} />
      <Facts
        of={[
          ["Node", text(own.node)],
          ["Started", start && formatDate(start)],
          ["Ran for", start && end && formatSeconds(end - start)],
          ["Folder", details?.folder && <code>{details.folder}</code>],
          ["Checkpoint", details?.checkpoint && <code>{details.checkpoint}</code>],
        ]}
      />
    </aside>
  );
}
