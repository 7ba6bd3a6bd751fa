import assert from "node:assert/strict";
import { test } from "node:test";
import type { LogPiece, ServeStatus } from "../src/api_types";
import { MOST_CHARACTERS, followLog } from "../src/model/log_tail";
import { type Traffic, recordTraffic, trafficKey } from "../src/model/traffic";

function pieceOf(text: string, start: number, more = false): LogPiece {
  return { attempt: 1, attempts: 1, text, start, end: start + text.length, more, complete: false };
}

test("a log grows at its end, and loses whole lines at its start", async () => {
  const held = pieceOf("one\n", 0);
  assert.deepEqual(
    await followLog(held, async (at) => pieceOf("two\n", at!)),
    pieceOf("one\ntwo\n", 0),
  );
  const long = `${"x".repeat(MOST_CHARACTERS - 3)}\n`;
  const cut = await followLog(held, async (at) => pieceOf(long, at!));
  assert.equal(cut.text, long);
  assert.ok(cut.start > 0);
});

test("a log that outruns its reader is taken up at its end", async () => {
  const read = async (at?: number) => (at ? pieceOf("old\n", at, true) : pieceOf("new\n", 900));
  assert.deepEqual(await followLog(pieceOf("one\n", 0), read), pieceOf("new\n", 900));
});

test("a rate is never taken across a restart of the head", () => {
  let traffic: Traffic = new Map();
  [100, 110, 120, 0, 5].forEach((answered, second) => {
    const counts = { answered, failed: 0, refused: 0, expired: 0 };
    const status = { applications: [{ name: "a", deployments: [{ name: "d", counts }] }] };
    traffic = recordTraffic(traffic, status as unknown as ServeStatus, second);
  });
  const rates = traffic.get(trafficKey("a", "d"))!.map(({ rates }) => rates?.answered);
  assert.deepEqual(rates, [undefined, 10, 10, undefined, undefined, 5]);
});
