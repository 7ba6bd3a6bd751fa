// Each deployment's figures over time. The head knows only the present, so the page remembers.

import type { DeploymentStatus, ServeStatus } from "../api_types";

export const KEPT_SECONDS = 600;
/** Samples further apart than this are not joined up. */
const GAP_SECONDS = 20;
/** Workers report at their own pace, so a rate is taken over several samples. */
const RATE_SECONDS = 5;

export interface Sample {
  time: number;
  /** Absent in the sample that marks a gap. */
  status?: Pick<DeploymentStatus, "queued" | "ongoing" | "latency">;
  /** Requests so far, and for each second. */
  totals?: { answered: number; errors: number };
  rates?: { answered: number; errors: number };
}

export type Traffic = ReadonlyMap<string, readonly Sample[]>;

export const trafficKey = (application: string, deployment: string): string =>
  JSON.stringify([application, deployment]);

function extend(samples: readonly Sample[], deployment: DeploymentStatus, time: number): Sample[] {
  const { queued, ongoing, latency, counts } = deployment;
  const totals = {
    answered: Number(counts?.answered ?? 0),
    errors: counts ? Number(counts.failed) + Number(counts.refused) + Number(counts.expired) : 0,
  };
  const kept = samples.filter((sample) => sample.time > time - KEPT_SECONDS && sample.time < time);
  const last = kept.at(-1);
  // Counts start again with the head.
  if (last?.totals && (time - last.time > GAP_SECONDS || totals.answered < last.totals.answered)) {
    kept.push({ time: (last.time + time) / 2 });
  }

  let base: Sample | undefined;
  for (let i = kept.length - 1; kept[i]?.totals && !(base && time - base.time >= RATE_SECONDS);) {
    base = kept[i--];
  }
  const rates = base?.totals && {
    answered: (totals.answered - base.totals.answered) / (time - base.time),
    errors: Math.max(0, totals.errors - base.totals.errors) / (time - base.time),
  };
  return [...kept, { time, status: { queued, ongoing, latency }, totals, rates }];
}

/** Deployments that are gone are forgotten. */
export function recordTraffic(traffic: Traffic, status: ServeStatus, time: number): Traffic {
  return new Map(
    status.applications.flatMap((application) =>
      application.deployments.map((deployment) => {
        const key = trafficKey(application.name, deployment.name);
        return [key, extend(traffic.get(key) ?? [], deployment, time)];
      }),
    ),
  );
}
