// Parallel coordinates: a line for each trial, across an axis for each column.

import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Dimension } from "../model/dimensions";
import { type Places, type Point, nearest } from "../model/marks";
import { type Choice, type Term, testOf } from "../model/query";
import { useSize } from "../parts/size";
import { Tooltip } from "./tooltip";

export interface Strand {
  row: number;
  colour: string;
  size: number;
  opacity: number;
}

interface Props {
  dimensions: Dimension[];
  /** Later ones are drawn on top. */
  strands: Strand[];
  /** The filter, of which each axis shows its part. */
  terms: Term[];
  label: string;
  describe(row: number): ComponentChildren;
  onPick(row: number): void;
  onBrush(label: string, choice: Choice | undefined): void;
}

const LEAST_PIXELS_PER_AXIS = 110;
/** Room for the titles, and for half of the lowest label. It is in charts.css too. */
const [TOP, BOTTOM] = [26, 8];
const LEAST_BRUSH = 0.015;

const percent = (share: number): string => `${share * 100}%`;
const clamp = (place: number): number => Math.min(Math.max(place, 0), 1);

/** The stretches of an axis that the filter lets through. */
function brushesOf({ column, axis }: Dimension, terms: Term[]): [number, number][] {
  return terms
    .filter((term) => term.label === column.label && term.values.length > 0)
    .flatMap((term): [number, number][] => {
      if (axis.categories) {
        const half = Math.min(axis.categories.width / 2, 0.06);
        const places = axis.categories.values.filter(testOf(term)).map(axis.place);
        return places.map((place) => [place - half, place + half]);
      }
      const bound = axis.place(Number(term.values[0]));
      if (term.operator.startsWith("<")) return [[0, bound]];
      if (term.operator.startsWith(">")) return [[bound, 1]];
      if (!term.range || term.operator !== "=") return [];
      return [[axis.place(term.range[0]) || 0, axis.place(term.range[1])]];
    });
}

function Upright(props: { dimension: Dimension } & Pick<Props, "terms" | "onBrush">): VNode {
  const { dimension, terms, onBrush } = props;
  const { column, axis } = dimension;
  const [drag, setDrag] = useState<[number, number] | undefined>(undefined);
  const placeOf = (event: PointerEvent): number => {
    const { bottom, height } = (event.currentTarget as Element).getBoundingClientRect();
    return clamp((bottom - event.clientY) / height);
  };
  const ordered = (a: number, b: number): [number, number] => [Math.min(a, b), Math.max(a, b)];
  return (
    <div class="upright">
      <div class="title" title={column.label}>
        {column.label}
      </div>
      <div
        class="rail"
        onClick={(event) => event.stopPropagation()}
        onPointerDown={(event) => {
          event.currentTarget.setPointerCapture(event.pointerId);
          setDrag([placeOf(event), placeOf(event)]);
        }}
        onPointerMove={(event) => drag && setDrag([drag[0], placeOf(event)])}
        onPointerCancel={() => setDrag(undefined)}
        onPointerUp={(event) => {
          if (!drag) return;
          const [from, to] = ordered(drag[0], placeOf(event));
          setDrag(undefined);
          onBrush(column.label, to - from < LEAST_BRUSH ? undefined : axis.choose(from, to));
        }}
      >
        {(drag ? [ordered(...drag)] : brushesOf(dimension, terms)).map(([from, to]) => (
          <div
            class="brush"
            style={{ bottom: percent(clamp(from)), top: percent(1 - clamp(to)) }}
          />
        ))}
        {axis.ticks(5).map(({ at, label }) => (
          <span class="tick" style={{ bottom: percent(at) }}>
            {label}
          </span>
        ))}
      </div>
    </div>
  );
}

export function Parallel(props: Props): VNode {
  const { dimensions, strands, terms, label, describe, onPick, onBrush } = props;
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const size = useSize(box);
  const [pointer, setPointer] = useState<Point | undefined>(undefined);
  const height = size.height - TOP - BOTTOM;

  const series = useMemo(() => {
    const across = dimensions.map((_, i) => (i + 0.5) / dimensions.length);
    return strands.map(({ row }) => {
      const up = dimensions.map(({ axis, column }) => axis.place(column.cells[row] ?? null));
      const places: Places = [across, up.map((place) => (Number.isNaN(place) ? null : place))];
      return { places, joined: true };
    });
  }, [dimensions, strands]);
  const pixelOf = (x: number, y: number): Point => ({
    x: x * size.width,
    y: TOP + (1 - y) * height,
  });

  useLayoutEffect(() => {
    const target = canvas.current!;
    target.width = size.width * devicePixelRatio;
    target.height = size.height * devicePixelRatio;
    const pen = target.getContext("2d")!;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineJoin = "round";
    strands.forEach((strand, i) => {
      const [xs, ys] = series[i]!.places;
      pen.strokeStyle = strand.colour;
      pen.lineWidth = strand.size;
      pen.globalAlpha = strand.opacity;
      pen.beginPath();
      ys.forEach((up, j) => {
        if (up === null) return;
        const { x, y } = pixelOf(xs[j]!, up);
        if (ys[j - 1] == null) pen.moveTo(x, y);
        else pen.lineTo(x, y);
      });
      pen.stroke();
    });
  }, [series, size]);

  const found = pointer && nearest(series, pointer, { x: size.width, y: height });
  const hit = found && strands[found.series]!;
  const [xs, ys] = found ? series[found.series]!.places : [[], []];
  return (
    <div class="sideways">
      <div
        ref={box}
        class={hit ? "chart parallel picking" : "chart parallel"}
        style={{ minWidth: `${dimensions.length * LEAST_PIXELS_PER_AXIS}px` }}
        onClick={() => hit && onPick(hit.row)}
        onPointerLeave={() => setPointer(undefined)}
        onPointerMove={(event) => {
          const { left, top } = box.current!.getBoundingClientRect();
          const y = 1 - (event.clientY - top - TOP) / height;
          const isOnRail = (event.target as Element).closest(".rail");
          setPointer(isOnRail ? undefined : { x: (event.clientX - left) / size.width, y });
        }}
      >
        <canvas ref={canvas} class="layer" role="img" aria-label={label} />
        <svg class="layer" aria-hidden="true">
          <polyline
            points={ys
              .flatMap((up, i) => (up === null ? [] : Object.values(pixelOf(xs[i]!, up))))
              .join()}
          />
        </svg>
        {dimensions.map((dimension) => (
          <Upright key={dimension.column.label} {...{ dimension, terms, onBrush }} />
        ))}
        {hit && (
          <Tooltip at={pixelOf(xs[found.point]!, ys[found.point]!)} size={size}>
            {describe(hit.row)}
          </Tooltip>
        )}
      </div>
    </div>
  );
}
