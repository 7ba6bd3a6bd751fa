// A table of any length. Only the rows in view exist.

import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSize } from "./size";

/** It is in tables.css too. */
const ROW_PIXELS = 30;
/** Browsers lay out nothing much taller. Past it, a pixel of scrolling moves more than one. */
const MOST_PIXELS = 8e6;

interface Props {
  label: string;
  /** As in CSS's grid-template-columns. */
  columns: string;
  headings: ComponentChildren;
  count: number;
  /** How many rows it shows at once. */
  tall: number;
  cells(index: number): ComponentChildren;
  keyOf(index: number): string | number;
  /** With `onSelect`, a click and the arrow keys select a row. -1 is none. */
  selected?: number;
  onSelect?(index: number): void;
  /** It goes back to the top when this changes. */
  order?: string;
}

export function LongTable(props: Props): VNode {
  const { label, columns, count, tall, selected = -1, onSelect } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const [scrolled, setScrolled] = useState(0);
  const size = useSize(scroller);

  // The headings take a row, and a scroll bar may take part of another.
  const shown = Math.min(count * ROW_PIXELS, (size.height || (tall + 1) * ROW_PIXELS) - ROW_PIXELS);
  const height = Math.min(count * ROW_PIXELS, MOST_PIXELS);
  const gearing = (count * ROW_PIXELS - shown) / (height - shown) || 1;
  const top = Math.min(Math.max(scrolled, 0), height - shown);
  const first = Math.floor((top * gearing) / ROW_PIXELS);
  const indexes = Array.from({ length: Math.min(tall + 1, count - first) }, (_, i) => first + i);

  const scrollTo = (pixels: number): void => {
    scroller.current!.scrollTop = pixels;
    setScrolled(scroller.current!.scrollTop);
  };
  useLayoutEffect(() => scrollTo(0), [props.order]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: tall, PageUp: -tall };
    const move = { ...moves, End: count, Home: -count }[event.key];
    if (!onSelect || !move || count === 0) return;
    event.preventDefault();
    const index = Math.min(Math.max(selected + move, 0), count - 1);
    const [least, most] = [(index + 1) * ROW_PIXELS - shown, index * ROW_PIXELS];
    scrollTo(Math.min(Math.max(top, least / gearing), most / gearing));
    onSelect(index);
  };

  return (
    <div
      ref={scroller}
      class={onSelect ? "long-table selectable" : "long-table"}
      role={onSelect ? "grid" : "table"}
      aria-label={label}
      aria-rowcount={count + 1}
      tabIndex={0}
      style={{ "--columns": columns, maxHeight: `${(tall + 1) * ROW_PIXELS + 1}px` }}
      onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
      onKeyDown={onKeyDown}
    >
      <div role="row" class="headings" aria-rowindex={1}>
        {props.headings}
      </div>
      <div role="rowgroup" style={{ height: `${height}px` }}>
        <div style={{ translate: `0 ${top - ((top * gearing) % ROW_PIXELS)}px` }}>
          {indexes.map((index) => (
            <div
              key={props.keyOf(index)}
              role="row"
              aria-rowindex={index + 2}
              aria-selected={onSelect && index === selected}
              onClick={() => onSelect?.(index)}
            >
              {props.cells(index)}
            </div>
          ))}
        </div>
      </div>
    </div>
  );
}
