import assert from "node:assert/strict";
import { test } from "node:test";
import { type Extent, categoryAxis, numberAxis } from "../src/model/axis";
import { dimensionsOf } from "../src/model/dimensions";
import { nearest } from "../src/model/marks";
import { trialsOf } from "./tables";

const EXTENTS: Extent[] = [
  [0, 0],
  [5, 5],
  [-3, 7],
  [1, 1 + Number.EPSILON],
  [1e-9, 1e9],
  [Number.MIN_VALUE, 1e-320],
  [Number.MIN_VALUE, Number.MAX_VALUE],
  [Number.MAX_VALUE, Number.MAX_VALUE],
  [-Number.MAX_VALUE, Number.MAX_VALUE],
];

for (const scale of ["linear", "log", "whole"] as const) {
  test(`a ${scale} axis has room for any finite numbers, and few ticks at any zoom`, () => {
    for (const extent of EXTENTS) {
      let axis = numberAxis(extent, scale);
      for (const at of extent.map(axis.place)) assert.ok(at >= 0 && at <= 1, `${extent}`);
      for (let zooms = 0; zooms < 30; zooms++, axis = axis.slice(0.4, 0.5)) {
        const ticks = axis.ticks(5);
        assert.ok(ticks.length <= 12 && ticks.every(({ at }) => Number.isFinite(at)), `${extent}`);
      }
    }
  });
}

test("ticks are round", () => {
  const labelsOf = (...given: Parameters<typeof numberAxis>) =>
    numberAxis(...given)
      .ticks(4)
      .map(({ label }) => label);
  assert.deepEqual(labelsOf([0, 0.3]), ["0", "0.1", "0.2", "0.3"]);
  assert.deepEqual(labelsOf([1e-5, 1e-2], "log"), ["1e-5", "0.0001", "0.001", "0.01"]);
  assert.deepEqual(labelsOf([1, 2], "whole"), ["1", "2"]);
});

test("a stretch of an axis chooses the values in it", () => {
  assert.deepEqual(numberAxis([1, 1e4], "log", 0).choose(0.25, 0.5), { range: [10, 100] });
  assert.deepEqual(categoryAxis(["a", "b", "c"]).choose(0.4, 1), { values: ["b", "c"] });
});

test("each parameter that varies gets the axis that suits it", () => {
  const { parameters } = trialsOf({
    state: [4, 4, 4],
    parameters: [
      { name: "fixed", values: [1, 1, 1] },
      { name: "mixed", values: [1, "auto", null] },
      { name: "rate", values: [1e-5, 1e-3, 0.1] },
    ],
  });
  const [mixed, rate, ...others] = dimensionsOf(parameters, []);
  assert.deepEqual(mixed!.axis.categories?.values, [1, "auto"]);
  assert.ok(rate!.axis.log);
  assert.deepEqual(others, []);
});

test("the pointer finds a line between its points, and dots only at them", () => {
  const find = (joined: boolean) =>
    nearest(
      [
        {
          places: [
            [0, 1],
            [0, 1],
          ],
          joined,
        },
      ],
      { x: 0.7, y: 0.7 },
      { x: 200, y: 200 },
    );
  assert.deepEqual(find(true), { series: 0, point: 1 });
  assert.equal(find(false), undefined);
});
