// The tree of who holds what.

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { amendRoute, route } from "../../data/location";
import { formatResources, resourceLabel } from "../../model/format";
import { type Branch, flatten, placesOf, prune, remarksOf, titleOf } from "../../model/owners";
import { hrefOf } from "../../model/route";
import { Card, Empty, Search } from "../../parts/basics";
import { LongTable } from "../../parts/long_table";

export function OwnerName({ branch: { owner, link } }: { branch: Branch }): VNode {
  const name = (
    <>
      <span class="note">{owner.kind}</span> {owner.name}
    </>
  );
  const title = `${titleOf(owner)} ${owner.id}`.trim();
  return link ? (
    <a href={hrefOf(link)} title={title}>
      {name}
    </a>
  ) : (
    <span title={title}>{name}</span>
  );
}

function Chip({ text, part }: { text: string; part: "holds" | "node" }): VNode {
  return (
    <button
      class="chip"
      title="Remove this filter"
      onClick={() => amendRoute({ [part]: undefined })}
    >
      {text} <span aria-hidden="true">×</span>
    </button>
  );
}

function TextCell({ text }: { text: string }): VNode {
  return (
    <div role="cell" title={text}>
      {text}
    </div>
  );
}

export function Holders({ branches }: { branches: Branch[] }): VNode {
  const { filter = "", holds, node } = route.use();
  const [closed, setClosed] = useState<ReadonlySet<string>>(new Set());
  const lines = flatten(prune(branches, { text: filter, resource: holds, node }), closed);
  const toggle = (key: string): void => {
    const next = new Set(closed);
    if (!next.delete(key)) next.add(key);
    setClosed(next);
  };

  // The buttons that ask for a resource's holders, or a node's, may be far from the answer.
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!holds && !node) return;
    setClosed(new Set());
    box.current!.scrollIntoView({ block: "nearest" });
  }, [holds, node]);

  const cells = (index: number): VNode => {
    const line = lines[index]!;
    const { owner, key } = line;
    return (
      <>
        <div role="cell" style={{ paddingLeft: `${10 + 20 * Math.min(line.depth, 12)}px` }}>
          <button
            class="twisty"
            disabled={line.children.length === 0}
            aria-label={`What ${titleOf(owner)} owns`}
            aria-expanded={!closed.has(key)}
            onClick={() => toggle(key)}
          />
          <OwnerName branch={line} />
        </div>
        <TextCell text={formatResources(owner.held)} />
        <TextCell text={placesOf(owner.leases)} />
        <div role="cell" class="note" title={owner.waitReason}>
          {remarksOf(owner).join(", ")}
        </div>
      </>
    );
  };

  const tools = (
    <>
      {holds && <Chip text={`holds ${resourceLabel(holds)}`} part="holds" />}
      {node && <Chip text={`on ${node}`} part="node" />}
      <Search label="Find a holder" value={filter} onChange={(filter) => amendRoute({ filter })} />
    </>
  );
  return (
    <div ref={box}>
      <Card title="Who holds what" tools={tools}>
        {lines.length === 0 ? (
          <Empty>{branches.length > 0 ? "Nothing fits the filter." : "Nothing runs."}</Empty>
        ) : (
          <LongTable
            label="Holders"
            columns="minmax(260px, 3fr) repeat(2, minmax(160px, 2fr)) minmax(160px, 2fr)"
            headings={["Owner", "Holds, with all below it", "Where", "Notes"].map((heading) => (
              <div role="columnheader">{heading}</div>
            ))}
            count={lines.length}
            tall={14}
            cells={cells}
            keyOf={(index) => lines[index]!.key}
            order={`${filter} ${holds} ${node}`}
          />
        )}
      </Card>
    </div>
  );
}
