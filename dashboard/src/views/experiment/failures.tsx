// The trials that failed, by cause.

import type { VNode } from "preact";
import type { ExperimentStatus } from "../../api_types";
import { formatCount, plural } from "../../model/format";
import { Card, useFirst } from "../../parts/basics";
import { TrialLink } from "./summary";

export function Failures({ status }: { status: ExperimentStatus }): VNode | null {
  const [shown, more] = useFirst(status.failures, 3);
  if (shown.length === 0) return null;
  return (
    <Card title="Errors" note={plural(Number(status.counts?.failed), "trial")}>
      <ul class="entries">
        {shown.map(({ count, first }) => (
          <li key={first.id}>
            <div>
              <TrialLink id={first.id} /> {first.error?.message}
              {/* A traceback's last line is in the message already. */}
              {first.error?.kind !== "RAISED" && (
                <p class="last-line">{first.error?.lastOutput.trimEnd().split("\n").at(-1)}</p>
              )}
            </div>
            {Number(count) > 1 && (
              <span class="note brief">and {formatCount(Number(count) - 1)} like it</span>
            )}
          </li>
        ))}
      </ul>
      {more}
    </Card>
  );
}
