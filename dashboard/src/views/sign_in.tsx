// The two ways in: the ticket in a link from `covey dashboard`, and the cluster's token.

import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { signIn } from "../data/client";
import { amendRoute, route } from "../data/location";
import { type Action, useAction } from "../parts/action";
import { Notice, useTitle } from "../parts/basics";

/** Trades the route's ticket, if it has one, and takes it out of the address and the history. */
export function useTicket(): Omit<Action, "run"> {
  const { ticket } = route.use();
  const action = useAction();
  useLayoutEffect(() => {
    if (!ticket) return;
    action.run(() => signIn({ ticket }));
    amendRoute({ ticket: undefined });
  }, [ticket]);
  return { isBusy: action.isBusy || Boolean(ticket), error: action.error };
}

export function SignIn({ problem }: { problem: string | undefined }): VNode {
  const action = useAction();
  useTitle("Sign in");
  return (
    <main>
      <form
        class="card sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          const token = String(new FormData(event.currentTarget).get("token")).trim();
          action.run(() => signIn({ token }));
        }}
      >
        <h1>Sign in</h1>
        <Notice tone="bad">{action.error ?? problem}</Notice>
        <p>
          Run <code>covey dashboard</code> for a link that signs you in. Or paste the cluster’s
          token, which is in <code>~/.covey/token</code> on the head’s host unless it was moved.
        </p>
        <label>
          Token
          <input name="token" type="password" autocomplete="off" required autofocus />
        </label>
        <button class="primary" disabled={action.isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
