// What a chart shows, and where on it each point lies.

import type { Axis } from "./axis";
import type { Cell } from "./cell";
import { lotOf } from "./ranking";

/** One series. A line's `x` must not fall. */
export interface Mark {
  kind: "line" | "steps" | "dots";
  x: readonly Cell[];
  y: readonly Cell[];
  /** The indexes to show, if not all. */
  only?: readonly number[];
  colour: string;
  /** A line's width or a dot's radius, in CSS pixels. */
  size: number;
  opacity?: number;
  /** The row of the trial that a point stands for. Without it, the pointer passes the mark over. */
  rowOf?(index: number): number;
}

/** From 0 to 1 within the chart, and `null` for a gap. */
export type Places = [x: (number | null)[], y: (number | null)[]];

export function placeMark(mark: Mark, x: Axis, y: Axis): Places {
  const count = mark.only?.length ?? mark.x.length;
  // Dots of one category are spread out, or they would hide each other.
  const spread = mark.kind === "dots" ? Math.min((x.categories?.width ?? 0) * 0.4, 0.1) : 0;
  const places: Places = [new Array(count), new Array(count)];
  for (let i = 0; i < count; i++) {
    const index = mark.only?.[i] ?? i;
    const across = x.place(mark.x[index] ?? null) + (spread && spread * (lotOf(index) - 0.5));
    const up = y.place(mark.y[index] ?? null);
    places[0][i] = Number.isNaN(across) ? null : across;
    places[1][i] = Number.isNaN(across + up) ? null : up;
  }
  return places;
}

export interface Point {
  x: number;
  y: number;
}

/** How far the origin is from the segment between two points, and whether `a` is the nearer end. */
function reach(a: Point, b: Point): [distance: number, nearerToA: boolean] {
  const [dx, dy] = [b.x - a.x, b.y - a.y];
  const along = Math.min(Math.max(-(a.x * dx + a.y * dy) / (dx * dx + dy * dy) || 0, 0), 1);
  return [Math.sqrt((a.x + along * dx) ** 2 + (a.y + along * dy) ** 2), along < 0.5];
}

const REACH_PIXELS = 16;

/**
 * The series and the point in it that are nearest to `pointer`, a place in a chart of `size` pixels.
 * Of equals the later wins, being drawn on top.
 */
export function nearest(
  series: readonly ({ places: Places; joined: boolean } | undefined)[],
  pointer: Point,
  size: Point,
): { series: number; point: number } | undefined {
  let least = REACH_PIXELS;
  let found: ReturnType<typeof nearest>;
  series.forEach((one, index) => {
    if (!one) return;
    const [xs, ys] = one.places;
    let last: Point | undefined;
    for (let i = 0; i < xs.length; i++) {
      const [x, y] = [xs[i], ys[i]];
      if (x == null || y == null) {
        last = undefined;
        continue;
      }
      const here = { x: (x - pointer.x) * size.x, y: (y - pointer.y) * size.y };
      const [distance, isHere] = reach(here, (one.joined && last) || here);
      if (distance <= least) {
        least = distance;
        found = { series: index, point: isHere ? i : i - 1 };
      }
      last = here;
    }
  });
  return found;
}
