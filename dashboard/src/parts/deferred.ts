// Puts slow drawing after the page's first answer to the user.

import { useEffect, useState } from "preact/hooks";

/** `value`, but after the next frame and in a task of its own. It skips any that is soon replaced. */
export function useDeferred<T extends object>(value: T): T {
  const [deferred, setDeferred] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setDeferred(value));
    return () => clearTimeout(timer);
  }, [value]);
  return deferred;
}
