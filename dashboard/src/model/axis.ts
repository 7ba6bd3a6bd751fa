// An axis gives each value a place from 0 to 1, so that charts need not know what kind it is.

import { type Cell, formatCell, isFiniteNumber } from "./cell";
import { formatClock, formatNumber, formatSeconds, shorten } from "./format";
import type { Choice } from "./query";
import { linearTicks, logTicks, timeTicks } from "./ticks";

export interface Tick {
  at: number;
  label: string;
}

export interface Axis {
  /** NaN if the value has no place, being missing, not finite or of another kind. */
  place(cell: Cell): number;
  ticks(count: number): Tick[];
  /** The same axis, with what was between two places stretched over all of it. */
  slice(from: number, to: number): Axis;
  /** The values between two places. */
  choose(from: number, to: number): Choice;
  /** Set if it has a place for each of these values, and for no other. */
  categories?: { values: readonly Cell[]; width: number };
  log?: boolean;
}

/** "whole" has no ticks between integers; "seconds" is a duration, and "clock" a time of day. */
export type Scale = "linear" | "log" | "whole" | "seconds" | "clock";

/** The least and the greatest of the finite numbers. With none, the first is above the second. */
export type Extent = [number, number];

export function extentOf(...lists: readonly (readonly Cell[])[]): Extent {
  let [min, max] = [Infinity, -Infinity];
  for (const cells of lists) {
    for (const cell of cells) {
      if (!isFiniteNumber(cell)) continue;
      if (cell < min) min = cell;
      if (cell > max) max = cell;
    }
  }
  return [min, max];
}

/** Whether these numbers crowd at the low end of several orders of magnitude. */
export function suitsLog(cells: readonly Cell[]): boolean {
  const [min, max] = extentOf(cells);
  if (!(min > 0 && max >= 100 * min)) return false;
  let balance = 0;
  for (const cell of cells) if (isFiniteNumber(cell)) balance += cell <= max / 10 ? 1 : -1;
  return balance >= 0;
}

// Beyond these, the length of an axis would overflow, or be lost in rounding.
const LARGEST = 1e300;
const LEAST_SPAN = 1e-11;

const isTooShort = (low: number, high: number): boolean =>
  high - low <= Math.max(Math.abs(low) * LEAST_SPAN, 1 / LARGEST);

function ticksOf(scale: Scale, min: number, max: number, count: number): [number, string][] {
  if (scale === "seconds" || scale === "clock") {
    const format = scale === "clock" ? formatClock : formatSeconds;
    return timeTicks(min, max, count * 0.75).map((value) => [value, format(value)]);
  }
  const values =
    scale === "log"
      ? logTicks(min, max, count)
      : linearTicks(min, max, count, scale === "whole" ? 1 : 0);
  return values.map((value) => [value, formatNumber(value, 13)]);
}

/** `low` and `high` are logarithms if the scale is. */
function spanAxis(scale: Scale, low: number, high: number): Axis {
  const log = scale === "log";
  const along = (at: number): number => low + at * (high - low);
  const valueAt = (at: number): number =>
    log ? Math.min(Math.max(10 ** along(at), Number.MIN_VALUE), Number.MAX_VALUE) : along(at);
  const place = (cell: Cell): number => {
    if (!isFiniteNumber(cell) || (log && cell <= 0)) return NaN;
    const value = log ? Math.log10(cell) : Math.min(Math.max(cell, -LARGEST), LARGEST);
    return (value - low) / (high - low);
  };
  // With no more digits than a pointer can pick out.
  const roundedAt = (at: number): number => {
    for (let digits = 1; digits < 16; digits++) {
      const rounded = Number(valueAt(at).toPrecision(digits));
      if (Math.abs(place(rounded) - at) < 0.002) return rounded;
    }
    return valueAt(at);
  };
  const axis: Axis = {
    log,
    place,
    ticks: (count) =>
      ticksOf(scale, valueAt(0), valueAt(1), count).map(([v, label]) => ({ at: place(v), label })),
    slice: (from, to) =>
      isTooShort(along(from), along(to)) ? axis : spanAxis(scale, along(from), along(to)),
    choose: (from, to) => ({ range: [roundedAt(from), roundedAt(to)] }),
  };
  return axis;
}

/** It reaches beyond each end by `margin` of its length. A log scale needs numbers above 0. */
export function numberAxis([min, max]: Extent, scale: Scale = "linear", margin = 0.04): Axis {
  if (min > max) return spanAxis(scale, 0, 1);
  if (scale === "log" && min <= 0) scale = "linear";
  const convert = (value: number): number =>
    scale === "log" ? Math.log10(value) : Math.min(Math.max(value, -LARGEST), LARGEST);
  const [low, high] = [convert(min), convert(max)];
  const lone = scale === "linear" ? Math.abs(low) / 10 : Math.abs(low) * 1e-9;
  const room = isTooShort(low, high)
    ? Math.max(lone, scale === "linear" && lone > 1 / LARGEST ? 0 : 1)
    : (high - low) * margin;
  return spanAxis(scale, low - room, high + room);
}

const LONGEST_LABEL = 14;

/** Evenly spaced values. Value `i` is in the middle of `i` and `i + 1`. */
export function categoryAxis(values: readonly Cell[], low = 0, high = values.length || 1): Axis {
  const indexes = new Map(values.map((value, i) => [value, i]));
  const width = 1 / (high - low);
  const place = (cell: Cell): number => ((indexes.get(cell) ?? NaN) + 0.5 - low) * width;
  const between = (from: number, to: number): Cell[] =>
    values.filter((value) => place(value) >= from && place(value) <= to);
  return {
    categories: { values, width },
    place,
    ticks(count) {
      const shown = between(0, 1);
      const stride = Math.ceil(shown.length / Math.ceil(count * 1.5));
      return shown
        .filter((_, i) => i % stride === 0)
        .map((value) => ({ at: place(value), label: shorten(formatCell(value), LONGEST_LABEL) }));
    },
    slice: (from, to) => categoryAxis(values, low + from / width, low + to / width),
    choose: (from, to) => ({ values: between(from, to) }),
  };
}
