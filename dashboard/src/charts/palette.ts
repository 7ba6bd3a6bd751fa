// The style sheet's colours, for drawing on a canvas.

import { Watched } from "../data/watched";
import { RANKS } from "../model/ranking";

const NAMES = ["text", "muted", "line", "surface", "accent", "best", "good", "bad"] as const;

export type Palette = Record<(typeof NAMES)[number], string> & {
  /** By shade, as in model/ranking.ts. */
  shades: string[];
  font: string;
};

function read(): Palette {
  const style = getComputedStyle(document.documentElement);
  const colour = (name: string): string => style.getPropertyValue(`--${name}`).trim();
  const ranks = Array.from({ length: RANKS }, (_, rank) => `rank-${rank}`);
  return {
    ...(Object.fromEntries(NAMES.map((name) => [name, colour(name)])) as Omit<Palette, "shades">),
    shades: ["filtered-out", "unranked", ...ranks].map(colour),
    font: `11px ${style.fontFamily}`,
  };
}

// A script waits for the style sheets above it, so the colours are there by now.
export const palette = new Watched(read());

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => palette.set(read()));
