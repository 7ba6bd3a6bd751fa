// The types of node that the autoscaler may ask for, and those that it has asked for.

import type { VNode } from "preact";
import type { AutoscalerStatus } from "../../api_types";
import { formatResources, formatSeconds, plural } from "../../model/format";
import { Badge, Card, Notice, Table, useFirst } from "../../parts/basics";

export function Autoscaler({ status }: { status: AutoscalerStatus }): VNode {
  const [launches, more] = useFirst(status.launches, 20);
  return (
    <Card title="Autoscaler" note={status.provider}>
      <Notice tone="bad">{status.error}</Notice>
      <Table headings={["Type", "Each offers", "Nodes", "Bounds", "Last failure"]}>
        {status.types.map((type) => (
          <tr key={type.name}>
            <th scope="row">{type.name}</th>
            <td>{formatResources(type.resources)}</td>
            <td>{status.launches.filter((launch) => launch.type === type.name).length}</td>
            <td class="brief">
              {type.min} to {type.max}
            </td>
            <td>
              <div class="error">{type.error}</div>
              <div class="note">
                {type.failures > 0 && `${plural(type.failures, "failure")} in a row`}
                {type.retrySeconds > 0 &&
                  `; next try in ${formatSeconds(Math.ceil(type.retrySeconds))}`}
              </div>
            </td>
          </tr>
        ))}
      </Table>
      {launches.length > 0 && (
        <Table headings={["Launch", "State", "Type", "Provider’s name", "Node", "Age"]}>
          {launches.map((launch) => (
            <tr key={launch.name}>
              <th scope="row">
                {launch.name}
                <div class="note">{launch.stateReason}</div>
              </th>
              <td>
                <Badge state={launch.state} />
              </td>
              <td>{launch.type}</td>
              <td>{launch.handle}</td>
              <td>{launch.node}</td>
              <td class="brief">{formatSeconds(Math.floor(launch.ageSeconds))}</td>
            </tr>
          ))}
        </Table>
      )}
      {more}
    </Card>
  );
}
