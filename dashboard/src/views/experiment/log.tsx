// A trial's output, followed as it comes.

import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { LogPiece } from "../../api_types";
import { usePoll } from "../../data/poll";
import type { Source } from "../../data/source";
import { followLog } from "../../model/log_tail";
import { Empty, Loading } from "../../parts/basics";

/** Within this many pixels of the end, the view stays at the end. */
const NEAR_END = 24;

function Output(props: { source: Source; trial: number; attempt: number }): VNode {
  const { source, trial, attempt } = props;
  const { value: log, error } = usePoll<LogPiece>(
    async (held) =>
      held?.complete ? held : followLog(held, (offset) => source.log(trial, attempt, offset)),
    source.live,
  );
  const box = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo({ top: box.current.scrollHeight });
  }, [log?.text]);

  if (!log) return error ? <Empty>{error.message}</Empty> : <Loading error={error} />;
  if (!log.text) return <Empty>It has printed nothing.</Empty>;
  return (
    <>
      {log.start > 0 && (
        <p class="note">
          This is its end. <code>covey logs</code> prints all of it.
        </p>
      )}
      <pre
        ref={box}
        tabIndex={0}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) =>
          (follows.current = scrollTop + clientHeight > scrollHeight - NEAR_END)
        }
      >
        {log.text}
      </pre>
    </>
  );
}

export function Log(props: { source: Source; trial: number; attempts: number }): VNode {
  const { source, trial, attempts } = props;
  // Unless an earlier one is chosen, it goes on to each new attempt.
  const [earlier, setEarlier] = useState(0);
  const attempt = earlier || attempts;
  return (
    <section aria-label="Log">
      <header class="heading">
        <h3>Log</h3>
        {source.live && attempts > 1 && (
          <select
            aria-label="Attempt"
            value={attempt}
            onChange={(event) => setEarlier(Number(event.currentTarget.value) % attempts)}
          >
            {Array.from({ length: attempts }, (_, i) => (
              <option value={i + 1}>attempt {i + 1}</option>
            ))}
          </select>
        )}
      </header>
      {attempt === 0 ? (
        <Empty>It has not started.</Empty>
      ) : (
        <Output key={attempt} source={source} trial={trial} attempt={attempt} />
      )}
    </section>
  );
}
