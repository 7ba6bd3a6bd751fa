// All that waits, and why.

import type { VNode } from "preact";
import { amendRoute } from "../../data/location";
import { formatCount, resourceLabel } from "../../model/format";
import { type Branch, waitsOf } from "../../model/owners";
import { Card, useFirst } from "../../parts/basics";
import { OwnerName } from "./holders";

export function Waiting(props: { branches: Branch[]; resources: string[] }): VNode {
  const waits = waitsOf(props.branches);
  const [shown, more] = useFirst(waits, 8);
  const count = waits.reduce((sum, wait) => sum + wait.count, 0);
  return (
    <Card title="Waiting" note={count > 0 ? formatCount(count) : "nothing"}>
      <ul class="entries">
        {shown.map(({ reason, first, count }) => (
          <li key={first.key}>
            <div>
              <OwnerName branch={first} />
              {count > 1 && <span class="note"> and {formatCount(count - 1)} more</span>}
              <p>{reason}</p>
            </div>
            {props.resources
              .filter((name) => reason.split(/[\s,;:.()]+/).includes(name))
              .map((name) => (
                <button
                  class="small"
                  onClick={() => amendRoute({ holds: name, node: undefined, filter: undefined })}
                >
                  Who holds {resourceLabel(name)}?
                </button>
              ))}
          </li>
        ))}
      </ul>
      {more}
    </Card>
  );
}
