// All of the head's experiments, the newest first.

import type { VNode } from "preact";
import type { ExperimentStatus } from "../api_types";
import { get } from "../data/client";
import { amendRoute, route } from "../data/location";
import { usePoll } from "../data/poll";
import { formatCount, formatDate, formatNumber, secondsOf } from "../model/format";
import { aimsOf } from "../model/ranking";
import { hrefOf } from "../model/route";
import { Badge, Card, Empty, Failure, Loading, Search, Table } from "../parts/basics";
import { useFirst, useTitle } from "../parts/basics";
import { Progress, doneOf, elapsedOf } from "./progress";

function Row({ status }: { status: ExperimentStatus }): VNode {
  const { id, best, counts, submitTime } = status;
  const metric = aimsOf(status)[0]?.metric;
  return (
    <tr>
      <th scope="row">
        <a href={hrefOf({ experiment: id })}>{id}</a>
        <div class="note">{status.waitReason || status.stateReason}</div>
      </th>
      <td>
        <Badge state={status.state} />
      </td>
      <td class="meter">
        {doneOf(status)}
        {Number(counts?.failed) > 0 && (
          <span class="note">, {formatCount(counts!.failed)} failed</span>
        )}
        <Progress status={status} />
      </td>
      <td>
        {best && metric && (
          <a href={hrefOf({ experiment: id, trial: best.id })}>
            <span class="note">{metric}</span> {formatNumber(Number(best.metrics[metric]))}
          </a>
        )}
      </td>
      <td class="brief">{submitTime && formatDate(secondsOf(submitTime))}</td>
      <td class="brief">{elapsedOf(status, Date.now() / 1000)}</td>
    </tr>
  );
}

export function ExperimentList(): VNode {
  const { value, error } = usePoll(() => get("/api/experiments", {}));
  const { filter = "" } = route.use();
  const all = value?.experiments ?? [];
  const wanted = filter.trim().toLowerCase();
  const found = all.filter(({ id, state }) => `${id} ${state}`.toLowerCase().includes(wanted));
  const [shown, more] = useFirst(found.reverse(), 100);
  useTitle("Experiments");
  if (!value) return <Loading error={error} />;
  const search = (
    <Search
      label="Find a name or state"
      value={filter}
      onChange={(filter) => amendRoute({ filter })}
    />
  );
  return (
    <div class="stack">
      <Failure error={error} />
      <Card title="Experiments" note={formatCount(found.length)} tools={search}>
        {all.length === 0 ? (
          <Empty>
            There are none yet. Start one with <code>covey run</code>.
          </Empty>
        ) : (
          <Table headings={["Name", "State", "Trials done", "Best", "Submitted", "Time"]}>
            {shown.map((status) => (
              <Row key={status.id} status={status} />
            ))}
          </Table>
        )}
        {more}
      </Card>
    </div>
  );
}
