// Where the view of an experiment gets its data: from the head, or from a report's own file.

import type { Curve, ExperimentDetails, LogPiece, Report } from "../api_types";
import type { TrialDetails, TrialTable } from "../api_types";
import { get } from "./client";

export interface Source {
  /** Whether its answers can change. */
  live: boolean;
  /** In seconds since 1970. */
  now(): number;
  details(): Promise<ExperimentDetails>;
  /** All that has changed since `cursor`. */
  tables(cursor: string | undefined): Promise<TrialTable[]>;
  curves(trials: number[], metric?: string): Promise<Curve[]>;
  trial(trial: number): Promise<TrialDetails | undefined>;
  log(trial: number, attempt?: number, offset?: number): Promise<LogPiece>;
  why(trial: number): Promise<string>;
}

export function headSource(name: string): Source {
  return {
    live: true,
    now: () => Date.now() / 1000,
    async details() {
      const details = await get("/api/experiment", { name });
      // A bare name means the latest run, and another may begin while this one is shown.
      if (name === details.status.name) name = details.status.id;
      return details;
    },
    async tables(cursor) {
      const tables: TrialTable[] = [];
      do tables.push(await get("/api/trials", { name, cursor: tables.at(-1)?.cursor ?? cursor }));
      while (tables.at(-1)!.more);
      return tables;
    },
    curves: async (trials, metric) =>
      (await get("/api/curves", { name, trials: trials.join(), metric })).curves,
    trial: (trial) => get("/api/trial", { name, trial }),
    log: (trial, attempt, offset) => get("/api/log", { name, trial, attempt, offset }),
    why: async (trial) => (await get("/api/why", { name, trial })).reason,
  };
}

export function reportSource(report: Report): Source {
  const kept = new Map(report.trials.map((trial) => [trial.details.id, trial]));
  return {
    live: false,
    now: () => report.written,
    details: async () => report.details,
    tables: async () => report.tables,
    curves: async (trials, metric) =>
      report.curves.filter((c) => trials.includes(c.trial) && (!metric || c.metric === metric)),
    trial: async (trial) => kept.get(trial)?.details,
    async log(trial) {
      const log = kept.get(trial)?.log;
      if (!log) throw new Error("This report has no log of this trial.");
      return log;
    },
    why: async () => "",
  };
}
