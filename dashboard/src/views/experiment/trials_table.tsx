// Every trial that passes the filter, in the order of any column.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { ExperimentStatus } from "../../api_types";
import { extentOf } from "../../model/axis";
import { formatCell, isFiniteNumber, sortedIndexes } from "../../model/cell";
import { formatSeconds } from "../../model/format";
import type { Column, OwnColumn } from "../../model/trials";
import { Badge, Card, Empty } from "../../parts/basics";
import { LongTable } from "../../parts/long_table";
import { type Study, selectRow } from "./study";

interface Sort {
  label: string;
  descending: boolean;
}

/** The metric that is shown comes first. A column that says nothing is left out. */
function columnsOf({ trials, ranking }: Study): Column[] {
  const { own, parameters, metrics } = trials;
  const varies = ({ cells }: Column): boolean => cells.some((cell) => Number(cell) > 1);
  return [
    own.trial,
    own.state,
    ...metrics.filter((column) => column === ranking?.column),
    ...parameters,
    ...metrics.filter((column) => column !== ranking?.column),
    ...[own.step, own.attempts].filter(varies),
    own.duration,
    ...[own.node, own.note].filter(({ cells }) => cells.some(Boolean)),
  ];
}

/** Unless the user has chosen: the ranked trials, best first, and then the others. */
function orderOf(
  { ranking, trials }: Study,
  column: Column | undefined,
  descending: boolean,
): number[] {
  if (column) return sortedIndexes(column.cells, descending);
  const ranked = ranking?.aim ? ranking.rows : [];
  const others = new Uint8Array(trials.count).fill(1);
  for (const row of ranked) others[row] = 0;
  const rows = ranked.slice();
  others.forEach((isOther, row) => isOther && rows.push(row));
  return rows;
}

// In characters. A number that is cut short reads as another, so there is room for "0.000123456".
const [FRACTION_WIDTH, MOST_TEXT_WIDTH] = [11, 26];
const OWN_WIDTHS: Partial<Record<OwnColumn, number>> = {
  trial: 11,
  state: 11,
  duration: 9,
  note: 20,
};

function layoutOf({ role, name, label, cells }: Column): { isNumeric: boolean; width: string } {
  const [min, max] = extentOf(cells);
  let longest = min > max ? 0 : Math.max(formatCell(min).length, formatCell(max).length);
  let isNumeric = true;
  for (const cell of cells) {
    if (typeof cell === "number") {
      if (!Number.isInteger(cell)) longest = Math.max(longest, FRACTION_WIDTH + Number(cell < 0));
    } else if (cell !== null) {
      isNumeric = false;
      longest = Math.max(longest, String(cell).length);
    }
  }
  const own = role === "own" ? name : undefined;
  const wanted = OWN_WIDTHS[own as OwnColumn] ?? Math.max(longest, label.length + 1);
  const least = `calc(${Math.min(wanted, MOST_TEXT_WIDTH)}ch + 24px)`;
  return {
    isNumeric: isNumeric && own !== "trial",
    width: `minmax(${least}, ${own === "note" ? 4 : 1}fr)`,
  };
}

export function TrialsTable({ study, status }: { study: Study; status: ExperimentStatus }): VNode {
  const { trials, ranking, matches, terms, aims, selected } = study;
  const [chosen, setChosen] = useState<Sort | undefined>(undefined);
  const columns = useMemo(
    () => columnsOf(study).map((column) => ({ column, ...layoutOf(column) })),
    [trials, ranking],
  );
  const order = useMemo(() => {
    const sorted = columns.find(({ column }) => column.label === chosen?.label);
    return orderOf(study, sorted?.column, chosen?.descending ?? false);
  }, [columns, chosen]);
  const rows = useMemo(() => order.filter((row) => matches.mask[row]), [order, matches]);

  const sort = chosen ?? {
    label: ranking?.aim ? ranking.column.label : trials.own.trial.label,
    descending: ranking?.aim?.maximize ?? false,
  };
  const headings = columns.map(({ column: { label, name, role }, isNumeric }) => {
    const isSorted = label === sort.label;
    const wantsHigh = role === "metric" && aims.some((aim) => aim.metric === name && aim.maximize);
    const descending = isSorted ? !sort.descending : wantsHigh;
    return (
      <div
        key={label}
        role="columnheader"
        class={isNumeric ? "number" : undefined}
        aria-sort={isSorted ? (sort.descending ? "descending" : "ascending") : undefined}
      >
        <button title={label} onClick={() => setChosen({ label, descending })}>
          {label}
        </button>
      </div>
    );
  });

  const front = new Set(status.front);
  const contentOf = (column: Column, row: number): VNode | string => {
    const cell = column.cells[row] ?? null;
    if (column === trials.own.state) return <Badge state={String(cell)} />;
    if (column === trials.own.duration && isFiniteNumber(cell)) return formatSeconds(cell);
    if (column !== trials.own.trial) return formatCell(cell);
    const id = String(cell);
    const honour = id === status.best?.id ? "best" : front.has(id) ? "front" : undefined;
    return (
      <>
        {id} {honour && <span class="honour">{honour}</span>}
      </>
    );
  };
  const cells = (index: number): VNode[] =>
    columns.map(({ column, isNumeric }) => (
      <div
        role="gridcell"
        class={isNumeric ? "number" : undefined}
        title={String(column.cells[rows[index]!] ?? "")}
      >
        {contentOf(column, rows[index]!)}
      </div>
    ));

  return (
    <Card title="Trials" note={trials.moreMetrics && "they have more metrics than are shown"}>
      {rows.length === 0 ? (
        <Empty>{trials.count > 0 ? "No trial passes the filter." : "No trial has begun."}</Empty>
      ) : (
        <LongTable
          label="Trials"
          columns={columns.map(({ width }) => width).join(" ")}
          headings={headings}
          count={rows.length}
          tall={14}
          cells={cells}
          keyOf={(index) => rows[index]!}
          selected={selected === undefined ? -1 : rows.indexOf(selected)}
          onSelect={(index) => selectRow(rows[index]!)}
          order={JSON.stringify([sort, terms])}
        />
      )}
    </Card>
  );
}
