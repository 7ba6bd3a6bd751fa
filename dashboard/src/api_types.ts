// What the head's web server (head/web/) and the page say to each other. It serves the page alone,
// and may change with any release: programs use gRPC.
//
// Files. `/` is dist/index.html, and `/app.js` and `/app.css` are the only others; none needs a key.
// The page routes by its URL's fragment. Its policy allows its own script and style sheet, requests
// to its own origin, and `data:` images: no inline script, `style` attribute, `<style>` or `eval`.
//
// Signing in. Every route but `POST /api/session` needs "Authorization: Bearer KEY", where KEY is a
// session key or the cluster's token, and else answers 401. `covey dashboard [NAME]` opens
// `/#ticket=TICKET` or `/#ticket=TICKET&experiment=ID` (as URLSearchParams reads it). The page trades
// the ticket, or a token that the user pastes, for a session key, and keeps only that. A ticket works
// once, for five minutes. A key ends after a day unused, with the token, and with the head.
//
// A GET has its parameters in the query; a POST has them as a JSON body. `name` is an experiment's
// name, id or folder. Any answer but 200 is an `ApiError`.

export interface GetRoutes {
  "/api/cluster": { query: Record<string, never>; answer: ClusterStatus };
  "/api/serve": { query: Record<string, never>; answer: ServeStatus };
  /** Oldest first. */
  "/api/experiments": { query: Record<string, never>; answer: { experiments: ExperimentStatus[] } };
  "/api/experiment": { query: { name: string }; answer: ExperimentDetails };
  "/api/why": { query: { name: string; trial?: number }; answer: { reason: string } };
  "/api/trials": { query: { name: string; cursor?: string }; answer: TrialTable };
  "/api/trial": { query: { name: string; trial: number }; answer: TrialDetails };
  /** `trials` is "1,5,9", 200 at most. Without `metric`: each trial's first 20, the objectives first. */
  "/api/curves": {
    query: { name: string; trials: string; metric?: string; points?: number };
    answer: { curves: Curve[] };
  };
  /** Without `attempt`: the latest. Without `offset`: the last 64 KiB. */
  "/api/log": {
    query: { name: string; trial: number; attempt?: number; offset?: number };
    answer: LogPiece;
  };
  /** Not JSON, but the text of `covey results --format csv`. */
  "/api/csv": { query: { name: string }; answer: string };
  /** Not JSON, but the HTML of `covey report`. */
  "/api/report": { query: { name: string }; answer: string };
}

export interface PostRoutes {
  "/api/session": { body: { ticket: string } | { token: string }; answer: { key: string } };
  /** For `covey dashboard`. It takes the token alone, and no session key. */
  "/api/ticket": { body: Record<string, never>; answer: { ticket: string } };
  "/api/stop": { body: { name: string; force?: boolean }; answer: ExperimentStatus };
  "/api/resume": {
    body: { name: string; failed?: "STAY_FAILED" | "GO_ON" | "START_AGAIN" };
    answer: ExperimentStatus;
  };
}

/** With 400 (bad request), 401 (sign in), 404 (unknown), 409 (not in this state), 500 or 503. */
export interface ApiError {
  /** A sentence for the user. */
  error: string;
}

// ---- The page's own shapes.

/** JSON lacks these three. `Number(real)` reads them all. */
export type Real = number | "NaN" | "Infinity" | "-Infinity";

/** An integer beyond 2^53 comes as text. `null`: the trial does not have this parameter. */
export type ParameterValue = string | number | boolean | null;

/**
 * Trials by column: every array has one element for each row. Ids count from 1 and have no gaps, so a
 * trial's place in the whole table is its id less 1. Rows replace any with the same id.
 *
 * Ask with no cursor, and then always with the last one: at once while `more` is set, and otherwise
 * at the next poll, which brings only the trials that have changed.
 */
export interface TrialTable {
  cursor: string;
  /** Forget all rows from earlier answers first. Set in the first, and if the cursor is out of date. */
  reset: boolean;
  more: boolean;
  /** How many trials there are in all. */
  total: number;

  id: number[];
  /** 1 pending, 2 running, 3 paused, 4 succeeded, 5 stopped, 6 failed. */
  state: number[];
  /** 1 if its result counts towards the best, as in `ExperimentStatus.best`; else 0. */
  ranked: number[];
  attempts: number[];
  step: number[];
  node: string[];
  /** Of its latest attempt, in seconds since 1970. */
  start: (number | null)[];
  end: (number | null)[];
  /** Why it failed or was stopped, reading on from "trial 4 "; or empty. */
  note: string[];

  /** A column that none of these rows has a value in may be left out. Match columns by name. */
  parameters: { name: string; values: ParameterValue[] }[];
  /** The objectives come first. An experiment shows 100 metrics at most. */
  metrics: { name: string; values: (Real | null)[] }[];
  /** Its trials have more metrics than that. */
  moreMetrics: boolean;
}

/**
 * One metric of one trial over all its attempts, where a later attempt replaces the steps that it does
 * again. It is thinned to `points` at most (default 200, from 4 to 2000), keeping its first, last,
 * lowest and highest. A trial that has not reported the metric has no curve.
 */
export interface Curve {
  trial: number;
  metric: string;
  /** Before thinning. */
  reports: number;
  /** `step` never falls, but may repeat. */
  step: number[];
  /** Since the trial's start. */
  seconds: number[];
  value: Real[];
}

export interface TrialDetails {
  id: number;
  /** A function's trial has a name and a folder. Otherwise they are empty. */
  name: string;
  folder: string;
  /** The path of its latest checkpoint, or empty. */
  checkpoint: string;
  /** Why it was stopped, paused or cloned, reading on from "trial 4 ". */
  reason: string;
  /** `kind` is a name of covey.v1.TrialError.Kind. `lastOutput` may be a traceback. */
  error?: { kind: string; message: string; lastOutput: string; log: string };
}

/** Part of one attempt's output: UTF-8, with "\n" and no terminal escapes. Append it as it is. */
export interface LogPiece {
  /** From 1; 0 if the trial has not started. */
  attempt: number;
  attempts: number;
  text: string;
  /** In bytes of the file. Output was left out before `start`, if that is above 0. */
  start: number;
  /** The next `offset`. */
  end: number;
  /** There is more to read now. A piece has 256 KiB at most. */
  more: boolean;
  /** This attempt has ended and all of it is read. */
  complete: boolean;
}

/**
 * What `covey report` embeds. It takes dist/index.html, which must have exactly
 * `<link rel="stylesheet" href="app.css">` and, at the end of its body, `<script src="app.js"></script>`,
 * and puts the files in their places. Before the script comes
 * `<script type="application/json" id="covey-report">` with this. Such a page can make no request.
 */
export interface Report {
  /** Covey's, such as "0.1.0". */
  release: string;
  /** When it was written, in seconds since 1970. */
  written: number;
  details: ExperimentDetails;
  /** All trials: apply these in order. */
  tables: TrialTable[];
  /** For as many trials as fit a budget, the best and the failed first. */
  curves: Curve[];
  /** Likewise. `log` is the end of its latest attempt. */
  trials: { details: TrialDetails; log: LogPiece }[];
  /** Sentences that say what did not fit, for the page to show. */
  leftOut: string[];
}

// ---- Messages of proto/covey/v1/, where they are explained, in Protobuf's JSON. Every scalar, list
// and map is there; a message, a member of a oneof or an `optional` field only if it is set.

/** A 64-bit integer, in decimal. */
export type Int64 = string;
/** RFC 3339, as `Date.parse` reads it. */
export type Timestamp = string;
/** Such as "1.5s". */
export type Duration = string;
export type Resources = Record<string, number>;

export interface ClusterStatus {
  cluster: Resources;
  available: Resources;
  nodes: ClusterNode[];
  owners: Owner[];
  storageError: string;
  damaged: { id: string; reason: string }[];
  autoscaler?: AutoscalerStatus;
  release: string;
}

export interface ClusterNode {
  name: string;
  state: "READY" | "UNAVAILABLE" | "LOST";
  stateReason: string;
  host: string;
  pid: number;
  address: string;
  total: Resources;
  available: Resources;
  id: string;
  forDriver: boolean;
  launch: string;
  secondsLeft?: number;
  release: string;
}

export interface Owner {
  kind: string;
  name: string;
  leases: Lease[];
  held: Resources;
  waitReason: string;
  ending: boolean;
  children: Owner[];
  id: string;
}

export interface Lease {
  node: string;
  resources: Resources;
  gpus: string[];
  lent: boolean;
  inGroup: boolean;
  reserved: boolean;
}

export interface AutoscalerStatus {
  provider: string;
  types: {
    name: string;
    resources: Resources;
    min: number;
    max: number;
    error: string;
    failures: number;
    retrySeconds: number;
  }[];
  launches: {
    name: string;
    type: string;
    state: "STARTING" | "JOINED" | "DRAINING" | "STOPPING";
    stateReason: string;
    handle: string;
    node: string;
    ageSeconds: number;
  }[];
  error: string;
}

export interface ExperimentDetails {
  status: ExperimentStatus;
  experiment: Experiment;
}

export interface ExperimentStatus {
  id: string;
  name: string;
  folder: string;
  state: "RUNNING" | "STOPPING" | "SUCCEEDED" | "STOPPED" | "FAILED";
  stateReason: string;
  objective?: Objective;
  counts?: {
    planned?: Int64;
    pending: Int64;
    running: Int64;
    succeeded: Int64;
    stopped: Int64;
    failed: Int64;
    paused: Int64;
  };
  best?: Trial;
  running: Trial[];
  failures: { count: Int64; first: Trial; ids: Int64[] }[];
  waitReason: string;
  submitTime?: Timestamp;
  endTime?: Timestamp;
  headIsDown: boolean;
  moreObjectives: Objective[];
  front: Int64[];
  runsFunction: boolean;
  notice: string;
}

export interface Objective {
  maximize?: string;
  minimize?: string;
  goal?: Real;
}

export interface Trial {
  id: Int64;
  state: "PENDING" | "RUNNING" | "PAUSED" | "SUCCEEDED" | "STOPPED" | "FAILED";
  parameters?: { values: { name: string; value?: Value }[] };
  metrics: Record<string, Real>;
  attempts: number;
  error?: { kind: string; message: string; lastOutput: string; log: string };
  node: string;
  startTime?: Timestamp;
  endTime?: Timestamp;
  reason: string;
  step: Int64;
  name: string;
}

export interface Value {
  text?: string;
  integer?: Int64;
  real?: Real;
  boolean?: boolean;
  /** How the user wrote it, if that is known. */
  spelling: string;
}

/** The part that the page reads. A command's `env` is never sent, since it may hold secrets. */
export interface Experiment {
  name: string;
  command?: { shell: string; args: string[] };
  function?: { name: string };
  parameters: {
    name: string;
    values: Value[];
    range?: { min: Real; max: Real; step?: Real; integer: boolean; log: boolean };
  }[];
  objective?: Objective;
  moreObjectives: Objective[];
  search: string;
  trials?: Int64;
  parallel?: number;
  resources: Resources;
  timeout?: Duration;
  retries: number;
  scheduler?: Record<string, unknown>;
}

export interface ServeStatus {
  applications: ApplicationStatus[];
  listeners: { node: string; address: string; error: string }[];
}

export interface ApplicationStatus {
  name: string;
  state: "DEPLOYING" | "RUNNING" | "DEPLOY_FAILED" | "UNHEALTHY" | "DELETING";
  reason: string;
  routePrefix: string;
  ingress: string;
  deployments: DeploymentStatus[];
  deployedAt: number;
}

export interface DeploymentStatus {
  name: string;
  state: "UPDATING" | "HEALTHY" | "UNHEALTHY" | "UPSCALING" | "DOWNSCALING" | "DEPLOY_FAILED";
  lastChange: string;
  changedAt: number;
  targetReplicas: number;
  replicas: ReplicaStatus[];
  queued: Int64;
  ongoing: Int64;
  latency?: { p50Ms: number; p90Ms: number; p99Ms: number };
  counts?: { answered: Int64; failed: Int64; refused: Int64; expired: Int64; cancelled: Int64 };
}

export interface ReplicaStatus {
  name: string;
  state: "PENDING" | "STARTING" | "RUNNING" | "UNHEALTHY" | "STOPPING";
  reason: string;
  version: string;
  actor: string;
  node: string;
  pid: number;
}
