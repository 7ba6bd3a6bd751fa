// Applications and their deployments: replicas, queues and latency.

import type { VNode } from "preact";
import type { ApplicationStatus, DeploymentStatus, ServeStatus } from "../../api_types";
import { get } from "../../data/client";
import { usePoll } from "../../data/poll";
import { formatCount, formatDate, formatSeconds } from "../../model/format";
import { hrefOf } from "../../model/route";
import { type Sample, type Traffic, recordTraffic, trafficKey } from "../../model/traffic";
import { Badge, Card, Empty, Facts, Failure, Loading, Notice, Table } from "../../parts/basics";
import { toneOf, useFirst, useTitle } from "../../parts/basics";
import { TrafficCharts } from "./traffic";

/** It outlives the view, so that a look at another loses nothing. */
let traffic: Traffic = new Map();

async function load(): Promise<ServeStatus> {
  const status = await get("/api/serve", {});
  traffic = recordTraffic(traffic, status, Date.now() / 1000);
  return status;
}

/** Here that is the state of rest, and not of work under way. */
function ServeBadge({ state }: { state: string }): VNode {
  return <Badge state={state} tone={state === "RUNNING" ? "good" : undefined} />;
}

function Deployment(props: { status: DeploymentStatus; samples: readonly Sample[] }): VNode {
  const { name, state, replicas, latency, counts, lastChange, changedAt } = props.status;
  const [shown, more] = useFirst(replicas, 8);
  const running = replicas.filter((replica) => replica.state === "RUNNING").length;
  const time = (ms: number | undefined): string =>
    ms === undefined ? "–" : formatSeconds(ms / 1000);
  const unanswered = (["failed", "refused", "expired", "cancelled"] as const).map(
    (end): [string, string] => [
      end.charAt(0).toUpperCase() + end.slice(1),
      Number(counts?.[end]) ? formatCount(counts![end]) : "",
    ],
  );
  return (
    <Card
      title={name}
      note={lastChange && `${formatDate(changedAt)}: ${lastChange}`}
      tools={<ServeBadge state={state} />}
    >
      <Facts
        class="figures"
        of={[
          ["Replicas", `${running} of ${props.status.targetReplicas}`],
          ["Queued", formatCount(props.status.queued)],
          ["Ongoing", formatCount(props.status.ongoing)],
          ["Median", time(latency?.p50Ms)],
          ["99th percentile", time(latency?.p99Ms)],
          ["Answered", formatCount(counts?.answered ?? 0)],
          ...unanswered,
        ]}
      />
      <TrafficCharts samples={props.samples} />
      {replicas.length > 0 && (
        <Table headings={["Replica", "State", "Node", "Process", "Version"]}>
          {shown.map((replica) => (
            <tr key={replica.name}>
              <th scope="row">
                {replica.name}
                <div class="note">{replica.reason}</div>
              </th>
              <td>
                <ServeBadge state={replica.state} />
              </td>
              <td>{replica.node && <a href={hrefOf({ node: replica.node })}>{replica.node}</a>}</td>
              <td>{replica.pid || ""}</td>
              <td class="note">{replica.version}</td>
            </tr>
          ))}
        </Table>
      )}
      {more}
    </Card>
  );
}

function Application({ status }: { status: ApplicationStatus }): VNode {
  const [deployments, more] = useFirst(status.deployments, 6);
  return (
    <>
      <header class="heading">
        <h1>{status.name}</h1>
        <ServeBadge state={status.state} />
        <span class="note">
          {status.routePrefix ? `${status.routePrefix} goes to ${status.ingress}` : "no HTTP route"}
        </span>
      </header>
      <Notice tone={toneOf(status.state)}>{status.reason}</Notice>
      {deployments.map((deployment) => (
        <Deployment
          key={deployment.name}
          status={deployment}
          samples={traffic.get(trafficKey(status.name, deployment.name)) ?? []}
        />
      ))}
      {more}
    </>
  );
}

export function ServeView(): VNode {
  const { value: status, error } = usePoll(load);
  const [applications, more] = useFirst(status?.applications ?? [], 6);
  const [listeners, moreListeners] = useFirst(status?.listeners ?? [], 10);
  useTitle("Deployments");
  if (!status) return <Loading error={error} />;
  return (
    <div class="stack">
      <Failure error={error} />
      {applications.length === 0 && (
        <Card title="Deployments">
          <Empty>
            There are none yet. Start one with <code>covey serve run</code>.
          </Empty>
        </Card>
      )}
      {applications.map((application) => (
        <Application key={application.name} status={application} />
      ))}
      {more}
      {listeners.length > 0 && (
        <Card title="HTTP listeners">
          <Table headings={["Node", "Address"]}>
            {listeners.map(({ node, address, error }) => (
              <tr key={node}>
                <th scope="row">{node}</th>
                <td class={error ? "error" : undefined}>{error || address}</td>
              </tr>
            ))}
          </Table>
          {moreListeners}
        </Card>
      )}
    </div>
  );
}
