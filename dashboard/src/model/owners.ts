// The tree of who holds what, as lines to show, and the list of what waits.

import type { Lease, Owner } from "../api_types";
import { amountOf, formatCount } from "./format";
import type { Route } from "./route";

export interface OwnerFilter {
  /** In its kind, name or id. */
  text: string;
  /** Only what holds some of this resource, or holds something on this node. */
  resource?: string;
  node?: string;
}

/** An owner in its place. */
export interface Branch {
  owner: Owner;
  /** The same from one poll to the next. */
  key: string;
  /** Where to see more of it. */
  link?: Route;
  children: Branch[];
}

function linkOf(owner: Owner, parent: Owner | undefined): Route | undefined {
  if (owner.kind === "experiment") return { experiment: owner.name };
  if (owner.kind === "trial" && parent) return { experiment: parent.name, trial: owner.name };
  if (owner.kind === "application" || owner.kind === "deployment") return { view: "deployments" };
  return undefined;
}

export function branchesOf(owners: Owner[], parent?: Owner, parentKey = ""): Branch[] {
  const seen = new Map<string, number>();
  return owners.map((owner) => {
    const name = `${parentKey}/${owner.kind} ${owner.id || owner.name}`;
    const namesakes = seen.get(name) ?? 0;
    seen.set(name, namesakes + 1);
    const key = `${name} ${namesakes}`;
    const children = branchesOf(owner.children, owner, key);
    return { owner, key, link: linkOf(owner, parent), children };
  });
}

export const titleOf = (owner: Owner): string => `${owner.kind} ${owner.name}`.trim();

/** Keeps the owners that pass, and those above them. Text that names an owner names all below it. */
export function prune(branches: Branch[], filter: OwnerFilter): Branch[] {
  const { resource, node } = filter;
  const text = filter.text.trim().toLowerCase();
  if (!text && !resource && !node) return branches;
  const fits = (lease: Lease): boolean =>
    (!node || lease.node === node) && (!resource || amountOf(lease.resources, resource) > 0);
  return branches.flatMap((branch) => {
    const { owner } = branch;
    const isNamed = `${titleOf(owner)} ${owner.id}`.toLowerCase().includes(text);
    const children = prune(branch.children, isNamed ? { ...filter, text: "" } : filter);
    const passes = isNamed && ((!resource && !node) || owner.leases.some(fits));
    return passes || children.length > 0 ? [{ ...branch, children }] : [];
  });
}

export interface OwnerLine extends Branch {
  depth: number;
}

/** Depth first, without what is below the `closed` keys. */
export function flatten(branches: Branch[], closed: ReadonlySet<string>): OwnerLine[] {
  const lines: OwnerLine[] = [];
  const add = (branch: Branch, depth: number): void => {
    lines.push({ ...branch, depth });
    if (!closed.has(branch.key)) for (const child of branch.children) add(child, depth + 1);
  };
  for (const branch of branches) add(branch, 0);
  return lines;
}

const MOST_NODES = 4;

/** "n1 (GPU 0, 1), n2". */
export function placesOf(leases: Lease[]): string {
  const gpus = new Map<string, string[]>();
  for (const lease of leases)
    gpus.set(lease.node, [...(gpus.get(lease.node) ?? []), ...lease.gpus]);
  const places = [...gpus]
    .slice(0, MOST_NODES)
    .map(([node, ids]) => (ids.length ? `${node} (GPU ${[...new Set(ids)].join(", ")})` : node));
  const more = gpus.size - places.length;
  return places.join(", ") + (more ? ` and ${formatCount(more)} more` : "");
}

export function remarksOf({ leases, ending, waitReason }: Owner): string[] {
  return [
    ending && "ending",
    waitReason && "waits",
    leases.some((lease) => lease.lent) && "lends its CPUs while blocked",
    leases.some((lease) => lease.inGroup) && "from a group",
    leases.some((lease) => lease.reserved) && "reserved",
  ].filter((remark): remark is string => Boolean(remark));
}

export interface Wait {
  reason: string;
  /** The first that waits for this reason, and how many do. */
  first: Branch;
  count: number;
}

export function waitsOf(branches: Branch[]): Wait[] {
  const waits = new Map<string, Wait>();
  for (const line of flatten(branches, new Set())) {
    const reason = line.owner.waitReason;
    if (!reason) continue;
    const wait = waits.get(reason) ?? { reason, first: line, count: 0 };
    wait.count++;
    waits.set(reason, wait);
  }
  return [...waits.values()];
}
