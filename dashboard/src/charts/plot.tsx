// A chart of lines and dots. Drag to zoom, point at a trial to read it, and click to pick it.

import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Axis } from "../model/axis";
import { type Mark, type Point, nearest, placeMark } from "../model/marks";
import { useDeferred } from "../parts/deferred";
import { useSize } from "../parts/size";
import { Canvas } from "./canvas";
import { palette } from "./palette";
import { Tooltip } from "./tooltip";

export interface Figure {
  x: Axis;
  y: Axis;
  /** Later ones are drawn on top. */
  marks: readonly Mark[];
}

interface Props {
  /** It is drawn again whenever this is a new object. */
  figure: Figure;
  /** For those who cannot see it. */
  label: string;
  describe?(mark: Mark, index: number): ComponentChildren;
  onPick?(row: number): void;
}

/** A zoom lasts while data comes in. To end it, give the component another key. */
export function Plot({ figure, label, describe, onPick }: Props): VNode {
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<Canvas | null>(null);
  const size = useSize(box);
  const colours = palette.use();
  const [zoom, setZoom] = useState<{ x: Axis; y: Axis } | undefined>(undefined);
  const [pointer, setPointer] = useState<Point | undefined>(undefined);

  const shown = useDeferred(figure);
  const { marks } = shown;
  const { x, y } = zoom ?? shown;
  const places = useMemo(() => marks.map((mark) => placeMark(mark, x, y)), [marks, x, y]);
  const axes = useRef({ x, y });
  axes.current = { x, y };

  useLayoutEffect(() => {
    if (size.width === 0) return;
    const scene = { ...size, x, y, marks, places, colours };
    canvas.current ??= new Canvas(box.current!, scene, {
      point: setPointer,
      zoom: (from, to) =>
        setZoom({ x: axes.current.x.slice(from.x, to.x), y: axes.current.y.slice(from.y, to.y) }),
    });
    canvas.current.show(scene);
  }, [places, size, colours]);
  useLayoutEffect(() => () => canvas.current?.destroy(), []);

  const hit = useMemo(() => {
    if (!pointer || !canvas.current) return undefined;
    const { area } = canvas.current;
    const series = marks.map(
      (mark, i) => mark.rowOf && { places: places[i]!, joined: mark.kind !== "dots" },
    );
    const found = nearest(series, pointer, { x: area.width, y: area.height });
    if (!found) return undefined;
    const mark = marks[found.series]!;
    const [across, up] = places[found.series]!.map((all) =>
      Math.min(Math.max(all[found.point]!, 0), 1),
    );
    const at = { x: area.x + across! * area.width, y: area.y + (1 - up!) * area.height };
    return { mark, index: mark.only?.[found.point] ?? found.point, at };
  }, [pointer, places]);

  return (
    <div class={hit && onPick ? "chart picking" : "chart"}>
      <div
        ref={box}
        class="layer"
        role="img"
        aria-label={label}
        onClick={() => hit && onPick?.(hit.mark.rowOf!(hit.index))}
      />
      {hit && describe && (
        <Tooltip at={hit.at} size={size}>
          {describe(hit.mark, hit.index)}
        </Tooltip>
      )}
      {zoom && (
        <button class="small unzoom" onClick={() => setZoom(undefined)}>
          Show all
        </button>
      )}
    </div>
  );
}
