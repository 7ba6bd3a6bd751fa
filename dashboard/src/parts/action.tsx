// Things that the user sets going, which take a while and may fail.

import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Notice } from "./basics";

export interface Action {
  isBusy: boolean;
  /** Why the last one failed. */
  error?: string;
  run(work: () => Promise<unknown>): void;
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false });
  return {
    ...state,
    run(work) {
      setState({ isBusy: true });
      work().then(
        () => setState({ isBusy: false }),
        (error: Error) => setState({ isBusy: false, error: error.message }),
      );
    },
  };
}

interface Props {
  title: string;
  /** On the button that does it. */
  verb: string;
  act(form: FormData): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

/** Asks first. It stays open if the action fails, to say why. */
export function Confirm({ title, verb, act, onClose, children }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  const id = useId();
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current!.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          action.run(() => act(form).then(close));
        }}
      >
        <h2 id={id}>{title}</h2>
        {children}
        <Notice tone="bad">{action.error}</Notice>
        <footer>
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class="primary" disabled={action.isBusy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
