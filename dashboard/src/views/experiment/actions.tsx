// What can be done to an experiment: stop it, resume it, and take its results away.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ExperimentStatus, PostRoutes } from "../../api_types";
import { type FilePath, getFile, post } from "../../data/client";
import { plural } from "../../model/format";
import { Confirm, useAction } from "../../parts/action";

type Failed = NonNullable<PostRoutes["/api/resume"]["body"]["failed"]>;

const FAILED_CHOICES: [Failed, string][] = [
  ["STAY_FAILED", "Leave as failed"],
  ["GO_ON", "Run again, from any checkpoint"],
  ["START_AGAIN", "Run again, from the beginning"],
];

/** The browser must have begun to read the file by then. */
const KEEP_DOWNLOAD_MS = 60_000;

async function save(path: FilePath, id: string, suffix: string): Promise<void> {
  const link = document.createElement("a");
  // Typed as HTML, a report would be a page of this origin.
  link.href = URL.createObjectURL(
    new Blob([await getFile(path, id)], { type: "application/octet-stream" }),
  );
  link.download = `${id.replaceAll("/", "-")}.${suffix}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_DOWNLOAD_MS);
}

export function Actions(props: { status: ExperimentStatus; onChange(): void }): VNode {
  const { status, onChange } = props;
  const { id: name, state, runsFunction } = status;
  const [asking, ask] = useState<"stop" | "kill" | "resume" | undefined>(undefined);
  const download = useAction();
  const onClose = (): void => ask(undefined);

  const failed = Number(status.counts?.failed ?? 0);
  const onlyFailedAreLeft = state === "SUCCEEDED" && failed > 0;
  const canResume = onlyFailedAreLeft || state === "STOPPED" || state === "FAILED";
  const choices = FAILED_CHOICES.slice(onlyFailedAreLeft ? 1 : 0);
  const resume = async (form: FormData): Promise<void> => {
    await post("/api/resume", { name, failed: (form.get("failed") ?? undefined) as Failed });
    onChange();
  };
  const stop = (force: boolean) => () => post("/api/stop", { name, force }).then(onChange);

  return (
    <span class="actions">
      {download.error && <span class="error">{download.error}</span>}
      {canResume && runsFunction && <span class="note">Only its program can resume it.</span>}
      <button
        disabled={download.isBusy}
        onClick={() => download.run(() => save("/api/csv", name, "csv"))}
      >
        Save CSV
      </button>
      <button
        disabled={download.isBusy}
        onClick={() => download.run(() => save("/api/report", name, "html"))}
      >
        Save report
      </button>
      {state === "RUNNING" && <button onClick={() => ask("stop")}>Stop</button>}
      {state === "STOPPING" && <button onClick={() => ask("kill")}>Kill now</button>}
      {canResume && !runsFunction && (
        <button class={onlyFailedAreLeft ? undefined : "primary"} onClick={() => ask("resume")}>
          {onlyFailedAreLeft ? "Retry failed" : "Resume"}
        </button>
      )}

      {asking === "stop" && (
        <Confirm title={`Stop ${name}?`} verb="Stop" act={stop(false)} onClose={onClose}>
          <p>Running trials are interrupted. A resume starts them from their checkpoints.</p>
        </Confirm>
      )}
      {asking === "kill" && (
        <Confirm
          title={`Kill the trials of ${name}?`}
          verb="Kill"
          act={stop(true)}
          onClose={onClose}
        >
          <p>They get no more time to save their work.</p>
        </Confirm>
      )}
      {asking === "resume" && (
        <Confirm title={`Resume ${name}?`} verb="Resume" act={resume} onClose={onClose}>
          <p>Trials that have succeeded keep their results, and do not run again.</p>
          {failed > 0 && (
            <fieldset>
              <legend>{plural(failed, "trial")} failed</legend>
              {choices.map(([value, text], i) => (
                <label>
                  <input type="radio" name="failed" value={value} defaultChecked={i === 0} /> {text}
                </label>
              ))}
            </fieldset>
          )}
        </Confirm>
      )}
    </span>
  );
}
