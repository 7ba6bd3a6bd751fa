// The frame of the page, and which view is in it.

import type { ComponentChildren, VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useMemo } from "preact/hooks";
import type { Report } from "../api_types";
import { headIsSilent, session, signOut } from "../data/client";
import { route } from "../data/location";
import { headSource, reportSource } from "../data/source";
import { formatDate } from "../model/format";
import { hrefOf } from "../model/route";
import { Notice } from "../parts/basics";
import { ClusterView } from "./cluster/cluster";
import { ExperimentView } from "./experiment/experiment";
import { ExperimentList } from "./experiments";
import { ServeView } from "./serve/serve";
import { SignIn, useTicket } from "./sign_in";

const VIEWS = {
  cluster: { title: "Cluster", View: ClusterView },
  experiments: { title: "Experiments", View: ExperimentList },
  deployments: { title: "Deployments", View: ServeView },
};

function Top({ children }: { children?: ComponentChildren }): VNode {
  return (
    <header class="top">
      <span class="brand">
        <svg viewBox="0 0 24 24" aria-hidden="true">
          <circle cx="5" cy="17" r="4" />
          <circle cx="19" cy="17" r="4" />
          <circle cx="12" cy="6" r="5" />
        </svg>
        Covey
      </span>
      {children}
    </header>
  );
}

/** A view that cannot be drawn says so, and leaves the others usable. */
function Main({ children }: { children: ComponentChildren }): VNode {
  const [error] = useErrorBoundary(console.error);
  const apology = `This view met a bug in Covey (${error}). Reload the page to try again.`;
  useLayoutEffect(() => scrollTo(0, 0), []);
  return <main>{error ? <Notice tone="bad">{apology}</Notice> : children}</main>;
}

export function App(): VNode {
  const { view: asked = "", experiment } = route.use();
  const { key, ended } = session.use();
  const isSilent = headIsSilent.use();
  const ticket = useTicket();
  const source = useMemo(() => (experiment ? headSource(experiment) : undefined), [experiment]);
  if (ticket.isBusy) return <Top />;
  if (!key) {
    return (
      <>
        <Top />
        <SignIn problem={ended ? "You are no longer signed in." : ticket.error} />
      </>
    );
  }

  const view = source ? "experiments" : Object.hasOwn(VIEWS, asked) ? asked : "cluster";
  const { View } = VIEWS[view as keyof typeof VIEWS];
  return (
    <>
      <Top>
        <nav>
          {Object.entries(VIEWS).map(([name, { title }]) => (
            <a href={hrefOf({ view: name })} aria-current={name === view ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <span role="status" class={isSilent ? "badge bad" : "badge good"}>
          {isSilent ? "The head does not answer; trying again" : "live"}
        </span>
        <button class="plain" onClick={() => signOut()}>
          Sign out
        </button>
      </Top>
      <Main key={`${view} ${experiment}`}>
        {source ? <ExperimentView source={source} /> : <View />}
      </Main>
    </>
  );
}

export function ReportApp({ report }: { report: Report }): VNode {
  const source = useMemo(() => reportSource(report), []);
  return (
    <>
      <Top>
        <span class="note">
          A report by release {report.release}, as of {formatDate(report.written)}
        </span>
      </Top>
      <Main>
        <ExperimentView source={source} caveats={report.leftOut} />
      </Main>
    </>
  );
}
