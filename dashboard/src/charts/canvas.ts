// Draws marks with uPlot. Both of its scales run from 0 to 1, and the axes give them their meaning.

import uPlot from "uplot";
import type { Axis } from "../model/axis";
import type { Mark, Places, Point } from "../model/marks";
import type { Size } from "../parts/size";
import type { Palette } from "./palette";

export interface Scene extends Size {
  x: Axis;
  y: Axis;
  marks: readonly Mark[];
  /** For each mark. */
  places: Places[];
  colours: Palette;
}

export interface Listener {
  /** With the pointer's place, or nothing once it has left. */
  point(place: Point | undefined): void;
  /** The user has dragged out a box. */
  zoom(from: Point, to: Point): void;
}

const PIXELS_PER_TICK = { x: 85, y: 42 };
const LEAST_DRAG_PIXELS = 8;
/** More dots than this are drawn as squares, which is several times as quick. */
const MOST_ROUND_DOTS = 2000;

const LINES = { line: uPlot.paths.linear!(), steps: uPlot.paths.stepped!({ align: 1 }) };

/** Leaves out each dot that would lie on another, so the cost is bounded by the chart's area. */
function drawDots({ ctx, bbox }: uPlot, mark: Mark, [xs, ys]: Places): void {
  const radius = mark.size * devicePixelRatio;
  const columns = Math.ceil(bbox.width / radius) + 1;
  const taken = new Uint8Array(columns * (Math.ceil(bbox.height / radius) + 1));
  ctx.save();
  ctx.fillStyle = mark.colour;
  ctx.globalAlpha = mark.opacity ?? 1;
  for (let i = 0; i < xs.length; i++) {
    const [across, up] = [xs[i] ?? -1, ys[i] ?? -1];
    if (across < 0 || across > 1 || up < 0 || up > 1) continue;
    const [x, y] = [across * bbox.width, (1 - up) * bbox.height];
    const cell = Math.floor(y / radius) * columns + Math.floor(x / radius);
    if (taken[cell]) continue;
    taken[cell] = 1;
    if (xs.length > MOST_ROUND_DOTS) {
      ctx.fillRect(bbox.left + x - radius, bbox.top + y - radius, 2 * radius, 2 * radius);
    } else {
      ctx.beginPath();
      ctx.arc(bbox.left + x, bbox.top + y, radius, 0, 2 * Math.PI);
      ctx.fill();
    }
  }
  ctx.restore();
}

/** One chart in `parent`. Call `destroy` when it goes. */
export class Canvas {
  readonly #plot: uPlot;
  #scene: Scene;

  constructor(parent: HTMLElement, scene: Scene, listener: Listener) {
    this.#scene = scene;
    const scale = { time: false, auto: false, range: [0, 1] as uPlot.Range.MinMax };
    const placeAt = (left: number, top: number): Point => ({
      x: this.#plot.posToVal(left, "x"),
      y: this.#plot.posToVal(top, "y"),
    });
    const options: uPlot.Options = {
      mode: 2,
      width: scene.width,
      height: scene.height,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      scales: { x: scale, y: scale },
      axes: [this.#axis("x"), this.#axis("y")],
      series: [{}, this.#series()],
      cursor: {
        x: false,
        y: false,
        points: { show: false },
        dataIdx: () => null,
        drag: { x: true, y: true, setScale: false, dist: LEAST_DRAG_PIXELS },
      },
      hooks: {
        setCursor: [
          ({ cursor: { left = -1, top = -1 } }) =>
            listener.point(left < 0 ? undefined : placeAt(left, top)),
        ],
        setSelect: [
          (plot) => {
            const { left, top, width, height } = plot.select;
            plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
            if (Math.min(width, height) < LEAST_DRAG_PIXELS) return;
            listener.zoom(placeAt(left, top + height), placeAt(left + width, top));
          },
        ],
      },
    };
    this.#plot = new uPlot(options, [null, [[], []]] as never, parent);
  }

  show(scene: Scene): void {
    const plot = this.#plot;
    this.#scene = scene;
    // The first series stands for nothing. Spare ones stay empty, since uPlot cannot delete a series
    // that has no cursor point.
    while (plot.series.length <= scene.marks.length) plot.addSeries(this.#series());
    const places = plot.series.slice(1).map((_, i) => scene.places[i] ?? [[], []]);
    scene.marks.forEach(({ size, opacity = 1 }, i) =>
      Object.assign(plot.series[i + 1]!, { width: size, alpha: opacity }),
    );
    plot.setData([null, ...places] as never);
    plot.setSize(scene);
  }

  /** The part within the axes, in pixels of the parent. */
  get area(): Size & Point {
    const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = this.#plot.over;
    return { x: offsetLeft, y: offsetTop, width: offsetWidth, height: offsetHeight };
  }

  destroy(): void {
    this.#plot.destroy();
  }

  #axis(side: "x" | "y"): uPlot.Axis {
    const length = (): number => (side === "x" ? this.#scene.width : this.#scene.height) - 30;
    const ticks = () => this.#scene[side].ticks(Math.max(3, length() / PIXELS_PER_TICK[side]));
    const widthOf = (labels: string[]): number => Math.max(4, ...labels.map((l) => l.length)) * 7;
    return {
      font: this.#scene.colours.font,
      stroke: () => this.#scene.colours.muted,
      grid: { stroke: () => this.#scene.colours.line, width: 1 },
      ticks: { show: false },
      space: 1,
      splits: () => ticks().map((tick) => tick.at),
      values: () => ticks().map((tick) => tick.label),
      size: (_, labels) => (side === "x" ? 24 : widthOf(labels ?? []) + 10),
    };
  }

  #series(): uPlot.Series {
    return {
      facets: [
        { scale: "x", auto: false },
        { scale: "y", auto: false },
      ],
      stroke: (_, index) => this.#scene.marks[index - 1]?.colour ?? "",
      paths: (plot, index, first, last) => {
        const mark = this.#scene.marks[index - 1];
        if (!mark || last < first) return null;
        if (mark.kind !== "dots") return LINES[mark.kind](plot, index, first, last);
        drawDots(plot, mark, this.#scene.places[index - 1]!);
        return null;
      },
    };
  }
}
