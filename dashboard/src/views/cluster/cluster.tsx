// The cluster: how much of it is used, what waits, and who holds the rest.

import type { VNode } from "preact";
import type { ClusterStatus } from "../../api_types";
import { get } from "../../data/client";
import { amendRoute, route } from "../../data/location";
import { usePoll } from "../../data/poll";
import { resourceLabel, resourceNames } from "../../model/format";
import { branchesOf } from "../../model/owners";
import { Failure, Loading, Notice, useTitle } from "../../parts/basics";
import { Autoscaler } from "./autoscaler";
import { Holders } from "./holders";
import { Nodes, Use } from "./nodes";
import { Waiting } from "./waiting";

function Totals({ status }: { status: ClusterStatus }): VNode {
  const { holds } = route.use();
  return (
    <div class="tiles" role="group" aria-label="Resources in use">
      {resourceNames(status.cluster).map((name) => (
        <button
          key={name}
          class="card tile"
          title="Show who holds it"
          aria-pressed={name === holds}
          onClick={() => amendRoute({ holds: name === holds ? undefined : name })}
        >
          <span class="note">{resourceLabel(name)} held</span>
          <Use name={name} total={status.cluster} available={status.available} />
        </button>
      ))}
    </div>
  );
}

export function ClusterView(): VNode {
  const { value: status, error } = usePoll(() => get("/api/cluster", {}));
  useTitle("Cluster");
  if (!status) return <Loading error={error} />;
  const branches = branchesOf(status.owners);
  return (
    <div class="stack">
      <Failure error={error} />
      <Notice tone="bad">
        {status.storageError && `The head cannot store its state: ${status.storageError}`}
      </Notice>
      {status.damaged.map(({ id, reason }) => (
        <Notice tone="warn">{`Experiment ${id} cannot be opened: ${reason}`}</Notice>
      ))}
      <Totals status={status} />
      <Waiting branches={branches} resources={resourceNames(status.cluster)} />
      <Holders branches={branches} />
      <Nodes status={status} />
      {status.autoscaler && <Autoscaler status={status.autoscaler} />}
    </div>
  );
}
