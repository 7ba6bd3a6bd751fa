import assert from "node:assert/strict";
import { test } from "node:test";
import { sortedIndexes } from "../src/model/cell";
import { rankTrials, records, sampleRows } from "../src/model/ranking";
import { allColumns, applyTables } from "../src/model/trials";
import { tableOf, trialsOf } from "./tables";

test("later rows replace earlier ones, even in the columns that they lack", () => {
  const before = trialsOf({ state: [4, 6], metrics: [{ name: "y", values: [1, 2] }] });
  const change = tableOf({
    id: [2, 3],
    state: [1, 2],
    metrics: [{ name: "z", values: [null, 7] }],
  });
  const { own, metrics } = applyTables(before, [change]);
  assert.deepEqual(own.state.cells, ["succeeded", "pending", "running"]);
  assert.deepEqual(metrics[0]!.cells, [1, null, null]);
  assert.deepEqual(metrics[1]!.cells, [null, null, 7]);
});

test("an empty table changes nothing, and a reset forgets all", () => {
  const before = trialsOf({ state: [4, 4] });
  assert.equal(applyTables(before, [tableOf({ state: [] })]), before);
  assert.equal(applyTables(before, [tableOf({ state: [2], reset: true })]).count, 1);
});

test("columns of one name get different labels", () => {
  const same = [{ name: "state", values: [1] }];
  const columns = allColumns(trialsOf({ state: [4], parameters: same, metrics: same }));
  const labels = columns.filter(({ name }) => name === "state").map(({ label }) => label);
  assert.deepEqual(labels, ["state", "state:parameter", "state:metric"]);
});

test("what has no value sorts last, whichever the direction", () => {
  const cells = [null, 10, NaN, -Infinity, 9, 10];
  assert.deepEqual(sortedIndexes(cells, false), [3, 4, 1, 5, 2, 0]);
  assert.deepEqual(sortedIndexes(cells, true), [1, 5, 4, 3, 2, 0]);
  assert.deepEqual(sortedIndexes(["n10", 3, "n2"], false), [1, 2, 0]);
});

test("only finite results that count can be the best so far", () => {
  const trials = trialsOf({
    state: [4, 6, 4, 4, 4, 4],
    metrics: [{ name: "loss", values: [5, 0, 7, "-Infinity", 2, 2] }],
  });
  const ranking = rankTrials(trials, trials.metrics[0]!, [{ metric: "loss", maximize: false }]);
  assert.deepEqual(ranking.rows, [4, 5, 0, 2]);
  assert.deepEqual(records(ranking, trials.own.trial.cells), [0, 4]);
  assert.deepEqual(records(ranking, [2, 0, 1, 0, 9, 3]), [2, 0, 5, 4]);
});

test("a sample has the best that pass the filter, and all if they are few", () => {
  const values = Array.from({ length: 10_000 }, (_, row) => row);
  const trials = trialsOf({ state: values.map(() => 4), metrics: [{ name: "y", values }] });
  const ranking = rankTrials(trials, trials.metrics[0]!, [{ metric: "y", maximize: true }]);
  const even = Uint8Array.from(values, (row) => 1 - (row % 2));
  const sample = sampleRows(ranking, even, 3, 100);
  assert.deepEqual(sample.slice(0, 3), [9998, 9996, 9994]);
  assert.ok(sample.every((row) => even[row]) && sample.length > 70 && sample.length < 140);
  assert.equal(sampleRows(ranking, even, 3, 4997).length, 5000);
});
