// The small pieces that all views are made of.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useState } from "preact/hooks";
import { NoAnswer } from "../data/client";
import { enumLabel, formatCount } from "../model/format";

interface Parent {
  children?: ComponentChildren;
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · Covey`), [title]);
}

interface CardProps extends Parent {
  title: string;
  /** A few words beside the title. */
  note?: ComponentChildren;
  tools?: ComponentChildren;
  class?: string;
}

export function Card({ title, note, tools, children, class: more = "" }: CardProps): VNode {
  const id = useId();
  return (
    <section class={`card ${more}`} aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        <span class="note">{note}</span>
        {tools}
      </header>
      {children}
    </section>
  );
}

export type Tone = "good" | "busy" | "warn" | "bad" | "idle";

const STATES_BY_TONE: Record<Exclude<Tone, "idle">, string[]> = {
  good: ["succeeded", "ready", "healthy", "joined"],
  busy: ["running", "starting", "deploying", "updating", "upscaling", "downscaling"],
  warn: ["paused", "stopping", "draining", "deleting", "unavailable"],
  bad: ["failed", "lost", "unhealthy", "deploy failed"],
};

export function toneOf(state: string): Tone {
  const tones = Object.entries(STATES_BY_TONE);
  return (tones.find(([, states]) => states.includes(enumLabel(state)))?.[0] ?? "idle") as Tone;
}

export function Badge({ state, tone = toneOf(state) }: { state: string; tone?: Tone }): VNode {
  return <span class={`badge ${tone}`}>{enumLabel(state)}</span>;
}

/** Shows nothing if there is nothing to say. */
export function Notice({ tone, children }: Parent & { tone: Tone }): VNode | null {
  if (!children) return null;
  return (
    <p class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      {children}
    </p>
  );
}

/** A head that does not answer has one notice for the whole page. */
export function Failure({ error }: { error: Error | undefined }): VNode {
  return <Notice tone="bad">{error && !(error instanceof NoAnswer) && error.message}</Notice>;
}

export const Empty = ({ children }: Parent): VNode => <p class="empty">{children}</p>;

/** In place of a view whose first answer has not come. */
export function Loading({ error }: { error: Error | undefined }): VNode {
  return error ? <Failure error={error} /> : <p class="empty loading">Loading…</p>;
}

/** Names and values. A pair whose value is empty is left out. */
export function Facts(props: { of: [string, ComponentChildren][]; class?: string }): VNode {
  return (
    <dl class={props.class ?? "facts"}>
      {props.of
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <div>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** Each part is a share of the bar's length. The same must be said in text beside it. */
export function Bar(props: { parts: [Tone, number][]; class?: string }): VNode {
  return (
    <span class={`bar ${props.class ?? ""}`} aria-hidden="true">
      {props.parts.map(([tone, share]) => (
        <span class={tone} style={{ width: `${(share || 0) * 100}%` }} />
      ))}
    </span>
  );
}

interface SwitchProps<T> {
  label: string;
  options: readonly T[];
  value: T;
  onChange(value: NoInfer<T>): void;
}

export function Switch<T extends string>(props: SwitchProps<T>): VNode {
  return (
    <span class="switch" role="group" aria-label={props.label}>
      {props.options.map((option) => (
        <button aria-pressed={option === props.value} onClick={() => props.onChange(option)}>
          {option}
        </button>
      ))}
    </span>
  );
}

interface SearchProps {
  label: string;
  hint?: string;
  value: string;
  onChange(value: string): void;
}

export function Search({ label, hint = label, value, onChange }: SearchProps): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={hint}
      spellcheck={false}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

/** The first of `items`, and a button that shows as many again if there are more. */
export function useFirst<T>(items: readonly T[], count: number): [T[], VNode | false] {
  const [times, setTimes] = useState(1);
  const most = times * count;
  const more = items.length > most && (
    <button class="more" onClick={() => setTimes(2 * times)}>
      Show more ({formatCount(items.length - most)} left)
    </button>
  );
  return [items.slice(0, most), more];
}

export function Table({ headings, children }: Parent & { headings: string[] }): VNode {
  return (
    <div class="sideways">
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th scope="col">{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
