import type { ComponentChildren, VNode } from "preact";
import type { Point } from "../model/marks";
import type { Size } from "../parts/size";

interface Props {
  /** In pixels of a chart of this `size`. The text goes to the side that has more room. */
  at: Point;
  size: Size;
  children: ComponentChildren;
}

export function Tooltip({ at, size, children }: Props): VNode {
  const shift = (isPastMiddle: boolean): string => (isPastMiddle ? "calc(-100% - 10px)" : "10px");
  const translate = `${shift(at.x > size.width / 2)} ${shift(at.y > size.height / 2)}`;
  const corner = { left: `${at.x}px`, top: `${at.y}px` };
  return (
    <>
      <div class="spot" style={corner} />
      <div class="tooltip" role="tooltip" style={{ ...corner, translate }}>
        {children}
      </div>
    </>
  );
}
