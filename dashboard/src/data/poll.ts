// Keeps a component's data fresh.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

const LEAST_PAUSE_MS = 1000;
const MOST_PAUSE_MS = 10_000;
/** A poll that was slow to fetch or to draw is followed by a pause this many times as long. */
const PAUSE_FOR_WORK = 3;

export interface Polled<T> {
  /** The latest that was loaded, even if a later poll has failed. */
  value?: T;
  error?: Error;
  /** Polls again now. */
  refresh(): void;
}

/** After the next frame has been drawn, which in a hidden tab is not until it is shown. */
const drawn = (): Promise<void> =>
  new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

/**
 * Calls `load` with its own last result, one call at a time, for as long as the component is there.
 * Unless it is to `repeat`, it does so only at first and on `refresh`. To start afresh, give the
 * component another key.
 */
export function usePoll<T>(load: (last: T | undefined) => Promise<T>, repeat = true): Polled<T> {
  const [state, setState] = useState<{ value?: T; error?: Error }>({});
  const latest = useRef({ load, repeat, wake: () => {} });
  Object.assign(latest.current, { load, repeat });

  useLayoutEffect(() => {
    let isMounted = true;
    void (async () => {
      let value: T | undefined;
      while (isMounted) {
        const woken = new Promise<void>((resolve) => (latest.current.wake = resolve));
        const start = performance.now();
        try {
          value = await latest.current.load(value);
          setState((old) => (old.value === value && !old.error ? old : { value }));
        } catch (error) {
          setState({ value, error: error as Error });
        }
        await drawn();
        const pause = Math.min((performance.now() - start) * PAUSE_FOR_WORK, MOST_PAUSE_MS);
        const rested = new Promise((done) => setTimeout(done, Math.max(pause, LEAST_PAUSE_MS)));
        await (latest.current.repeat ? Promise.race([woken, rested]) : woken);
      }
    })();
    const onShown = (): void => latest.current.wake();
    document.addEventListener("visibilitychange", onShown);
    return () => {
      isMounted = false;
      document.removeEventListener("visibilitychange", onShown);
    };
  }, []);

  return { ...state, refresh: () => latest.current.wake() };
}
