// What the page shows, as its URL's fragment has it.

const KEYS = [
  "view",
  "experiment",
  "trial",
  "metric",
  "scale",
  "filter",
  "holds",
  "node",
  "ticket",
] as const;

export type Route = Partial<Record<(typeof KEYS)[number], string>>;

export function parseRoute(fragment: string): Route {
  const given = new URLSearchParams(fragment.replace(/^#/, ""));
  return Object.fromEntries(KEYS.flatMap((key) => (given.get(key) ? [[key, given.get(key)]] : [])));
}

export function hrefOf(route: Route): string {
  const pairs = KEYS.flatMap((key) => (route[key] ? [[key, route[key]]] : []));
  return `#${new URLSearchParams(pairs).toString().replaceAll("%2F", "/")}`;
}
