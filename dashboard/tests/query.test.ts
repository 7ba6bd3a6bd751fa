import assert from "node:assert/strict";
import { test } from "node:test";
import { matchTrials, parseQuery, withChoice } from "../src/model/query";
import { trialsOf } from "./tables";

const ODD = 'a "b", c..d\\';
const trials = trialsOf({
  state: [4, 4, 6, 2],
  note: ["", "", "Timed out", ""],
  parameters: [
    { name: "kernel", values: ["rbf", "linear", ODD, null] },
    { name: "learning rate", values: [0.001, 0.01, 0.1, 1] },
  ],
  metrics: [{ name: "loss", values: [0.5, "NaN", null, "Infinity"] }],
});

function idsOf(query: string): number[] {
  const { mask, count } = matchTrials(trials, parseQuery(query));
  const ids = [...mask].flatMap((passes, row) => (passes ? [row + 1] : []));
  assert.equal(count, ids.length);
  return ids;
}

for (const [query, ids] of Object.entries({
  "": [1, 2, 3, 4],
  "kernel=rbf,linear": [1, 2],
  "kernel != rbf": [2, 3, 4],
  '"learning rate"=1e-2..0.1': [2, 3],
  '"learning rate">=0.1 state=failed': [3],
  "loss<1": [1],
  "loss=nan": [2],
  "loss=inf": [4],
  "loss<": [1, 2, 3, 4],
  timed: [3],
  '"timed o': [3],
  '"loss<1"': [],
  "2": [2],
})) {
  test(`the filter [${query}]`, () => assert.deepEqual(idsOf(query), ids));
}

test("a term that makes no sense is named, and left out", () => {
  const problemOf = (query: string) => matchTrials(trials, parseQuery(query)).problem;
  assert.equal(problemOf("los<1"), "No column is called “los”.");
  assert.equal(problemOf("loss<low"), "“low” is not a number.");
  assert.deepEqual(idsOf("los<1 state=running"), [4]);
});

test("a brush can choose any value, and replaces only its own column's terms", () => {
  assert.deepEqual(idsOf(withChoice("kernel=rbf", "kernel", { values: [ODD] })), [3]);
  const brushed = withChoice("loss<1", "learning rate", { range: [0, 0.5] });
  assert.equal(brushed, '"learning rate"=0..0.5 loss<1');
  assert.equal(withChoice(brushed, "learning rate", undefined), "loss<1");
});
