// How far an experiment has come.

import type { VNode } from "preact";
import type { ExperimentStatus } from "../api_types";
import { formatCount, formatSeconds, secondsOf } from "../model/format";
import type { TrialState } from "../model/trials";
import { Bar, toneOf } from "../parts/basics";

const ENDED = ["succeeded", "stopped", "failed"] as const;
const ORDER = [...ENDED, "running", "paused", "pending"] as const;

/** The states that some trial has, and how many. */
export function tallyOf({ counts }: ExperimentStatus): [TrialState, number][] {
  const all = ORDER.map((state): [TrialState, number] => [state, Number(counts?.[state] ?? 0)]);
  return all.filter(([, count]) => count > 0);
}

/** "12 of 30", or "12" for a search with no end. */
export function doneOf({ counts }: ExperimentStatus): string {
  const done = ENDED.reduce((sum, state) => sum + Number(counts?.[state] ?? 0), 0);
  return formatCount(done) + (counts?.planned ? ` of ${formatCount(counts.planned)}` : "");
}

/** From its submission to its end, or to `now` while it runs. */
export function elapsedOf({ submitTime, endTime, state }: ExperimentStatus, now: number): string {
  const isGoing = state === "RUNNING" || state === "STOPPING";
  const end = isGoing ? now : endTime && secondsOf(endTime);
  if (!submitTime || !end) return "";
  const seconds = end - secondsOf(submitTime);
  return formatSeconds(isGoing ? Math.floor(seconds) : seconds);
}

export function Progress({ status }: { status: ExperimentStatus }): VNode {
  const tally = tallyOf(status);
  const known = tally.reduce((sum, [, count]) => sum + count, 0);
  const whole = Math.max(known, Number(status.counts?.planned ?? 0));
  const begun = tally.filter(([state]) => state !== "pending");
  return (
    <Bar class="progress" parts={begun.map(([state, count]) => [toneOf(state), count / whole])} />
  );
}
