// Numbers, amounts and times as people read them.

import type { Resources } from "../api_types";

/** With `digits` significant digits at most, but a whole number in full. */
export function formatNumber(value: number, digits = 6): string {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞");
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e10) return String(value);
  const rounded = Number(value.toPrecision(digits));
  if (size >= 1e-4 && size < 1e10) return String(rounded);
  return rounded.toExponential().replace("e+", "e");
}

const counter = new Intl.NumberFormat("en-US");

export const formatCount = (count: number | string): string => counter.format(Number(count));

/** "1 trial", "2,000 trials". */
export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatSeconds(seconds: number): string {
  if (seconds <= 0) return "0 s";
  if (seconds < 0.9995) return `${formatNumber(seconds * 1000, 3)} ms`;
  if (seconds < 59.5) return `${formatNumber(seconds, seconds < 10 ? 3 : 2)} s`;
  const two = (count: number, per: number, large: string, small: string): string =>
    `${Math.floor(count / per)} ${large}` + (count % per ? ` ${count % per} ${small}` : "");
  if (seconds < 3599.5) return two(Math.round(seconds), 60, "min", "s");
  if (seconds < 86370) return two(Math.round(seconds / 60), 60, "h", "min");
  return two(Math.round(seconds / 3600), 24, "d", "h");
}

export const secondsOf = (timestamp: string): number => Date.parse(timestamp) / 1000;

const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** Both take seconds since 1970. */
export const formatDate = (seconds: number): string => calendar.format(seconds * 1000);
export const formatClock = (seconds: number): string => clock.format(seconds * 1000);

function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let power = 0;
  while (bytes >= 1024 ** (power + 1) && power < units.length - 1) power++;
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function formatAmount(resource: string, amount: number): string {
  const inBytes = resource === "memory" || resource === "object_store_memory";
  return inBytes ? formatBytes(amount) : String(Number(amount.toFixed(4)));
}

/** A resource may have any name, even one that every object has, such as "constructor". */
export function amountOf(resources: Resources, name: string): number {
  return Object.hasOwn(resources, name) ? resources[name]! : 0;
}

/** The usual ones first. */
export function resourceNames(resources: Resources): string[] {
  const usual = ["CPU", "GPU", "memory", "object_store_memory"];
  const names = Object.keys(resources).sort();
  return [...usual.filter((n) => names.includes(n)), ...names.filter((n) => !usual.includes(n))];
}

export const resourceLabel = (name: string): string =>
  name === "object_store_memory" ? "object store" : name;

/** "2 CPU, 0.5 GPU, 4 GiB memory". */
export function formatResources(resources: Resources): string {
  return resourceNames(resources)
    .filter((name) => resources[name]! > 0)
    .map((name) => `${formatAmount(name, resources[name]!)} ${resourceLabel(name)}`)
    .join(", ");
}

/** "DEPLOY_FAILED" is "deploy failed". */
export const enumLabel = (name: string): string => name.toLowerCase().replaceAll("_", " ");

export function shorten(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** As one word of a shell command. */
export function shellQuote(word: string): string {
  return /^[\w@%+=:,./{}-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
