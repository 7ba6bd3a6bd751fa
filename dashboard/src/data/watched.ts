// A value outside any component, which components can follow.

import { useLayoutEffect, useState } from "preact/hooks";

export class Watched<T> {
  readonly #listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  /** A hook: the component renders again when the value changes. */
  use(): T {
    const [, listener] = useState(this.value);
    useLayoutEffect(() => {
      this.#listeners.add(listener);
      listener(this.value);
      return () => void this.#listeners.delete(listener);
    }, []);
    return this.value;
  }
}
