// One deployment's traffic, for as long as the page has watched it.

import type { VNode } from "preact";
import { palette } from "../../charts/palette";
import { Plot } from "../../charts/plot";
import { type Scale, extentOf, numberAxis } from "../../model/axis";
import type { Mark } from "../../model/marks";
import type { Sample } from "../../model/traffic";

const LEAST_SECONDS = 60;

interface Line {
  name: string;
  colour: "accent" | "good" | "best" | "bad";
  of(sample: Sample): number | undefined;
}

const CHARTS: { title: string; scale: Scale; lines: Line[] }[] = [
  {
    title: "Requests a second",
    scale: "linear",
    lines: [
      { name: "errors", colour: "bad", of: ({ rates }) => rates?.errors },
      { name: "answered", colour: "accent", of: ({ rates }) => rates?.answered },
    ],
  },
  {
    title: "Requests in hand",
    scale: "whole",
    lines: [
      { name: "queued", colour: "best", of: ({ status }) => status && Number(status.queued) },
      { name: "ongoing", colour: "accent", of: ({ status }) => status && Number(status.ongoing) },
    ],
  },
  {
    title: "Latency in ms",
    scale: "linear",
    lines: [
      { name: "p99", colour: "best", of: ({ status }) => status?.latency?.p99Ms },
      { name: "p90", colour: "good", of: ({ status }) => status?.latency?.p90Ms },
      { name: "p50", colour: "accent", of: ({ status }) => status?.latency?.p50Ms },
    ],
  },
];

export function TrafficCharts({ samples }: { samples: readonly Sample[] }): VNode {
  const colours = palette.use();
  const times = samples.map((sample) => sample.time);
  const [first, last] = extentOf(times);
  const x = numberAxis([Math.min(first, last - LEAST_SECONDS), last], "clock", 0);
  return (
    <div class="multiples">
      {CHARTS.map(({ title, scale, lines }) => {
        const marks = lines.map(({ colour, of }): Mark => {
          const y = samples.map((sample) => of(sample) ?? null);
          return { kind: "line", x: times, y, colour: colours[colour], size: 1.5 };
        });
        const y = numberAxis(extentOf([0, 1], ...marks.map((mark) => mark.y)), scale);
        return (
          <figure>
            <figcaption>
              {title}
              {lines.map(({ name, colour }) => (
                <span class="key" style={{ "--tone": colours[colour] }}>
                  {name}
                </span>
              ))}
            </figcaption>
            <Plot figure={{ x, y, marks }} label={title} />
          </figure>
        );
      })}
    </div>
  );
}
