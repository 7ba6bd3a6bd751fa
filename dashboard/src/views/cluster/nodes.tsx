// Each node, and how much of it is used.

import type { VNode } from "preact";
import type { ClusterNode, ClusterStatus, Resources } from "../../api_types";
import { amendRoute } from "../../data/location";
import { amountOf, formatAmount, formatCount, formatSeconds } from "../../model/format";
import { resourceLabel, resourceNames } from "../../model/format";
import { Badge, Bar, Card, Empty, Table, useFirst } from "../../parts/basics";

export function Use(props: { name: string; total: Resources; available: Resources }): VNode {
  const { name } = props;
  const total = amountOf(props.total, name);
  const used = Math.max(0, total - amountOf(props.available, name));
  return (
    <span class="use">
      <b>{formatAmount(name, used)}</b> of {formatAmount(name, total)}
      <Bar parts={[["busy", used / total]]} />
    </span>
  );
}

function remarksOf(node: ClusterNode, headRelease: string): string {
  return [
    node.stateReason,
    node.forDriver && "only for a driver",
    node.secondsLeft !== undefined && `${formatSeconds(node.secondsLeft)} left`,
    node.release && node.release !== headRelease && `release ${node.release}`,
  ]
    .filter(Boolean)
    .join("; ");
}

export function Nodes({ status }: { status: ClusterStatus }): VNode {
  const { nodes } = status;
  // Under an autoscaler, those that have left can far outnumber the others.
  const live = nodes.filter(({ state }) => state !== "LOST");
  const lost = nodes.filter(({ state }) => state === "LOST");
  const [shown, more] = useFirst([...live, ...lost], Math.min(live.length + 3, 50));
  const gone = lost.length > 0 ? `, and ${formatCount(lost.length)} that lately left` : "";
  const names = resourceNames(Object.fromEntries(shown.flatMap((n) => Object.entries(n.total))));
  return (
    <Card title="Nodes" note={formatCount(live.length) + gone}>
      {nodes.length === 0 ? (
        <Empty>
          No worker has joined. Start one with <code>covey worker</code>
          {status.autoscaler && ", or submit work for the autoscaler to start one"}.
        </Empty>
      ) : (
        <Table headings={["Name", "State", ...names.map(resourceLabel), "Host"]}>
          {shown.map((node) => (
            <tr key={node.id}>
              <th scope="row">
                <button
                  class="link"
                  title="Show who holds it"
                  onClick={() => amendRoute({ node: node.name })}
                >
                  {node.name}
                </button>
                <div class="note">{remarksOf(node, status.release)}</div>
              </th>
              <td>
                <Badge state={node.state} />
              </td>
              {names.map((name) => (
                <td class="meter">
                  {node.state !== "LOST" && amountOf(node.total, name) > 0 && (
                    <Use name={name} total={node.total} available={node.available} />
                  )}
                </td>
              ))}
              <td class="note" title={`${node.address}, pid ${node.pid}`}>
                {node.host}
              </td>
            </tr>
          ))}
        </Table>
      )}
      {more}
    </Card>
  );
}
