// Requests to the head, and the session key that they carry.

import type { ApiError, GetRoutes, PostRoutes } from "../api_types";
import { Watched } from "./watched";

const STORED_KEY = "covey-session";
const POLL_TIMEOUT_MS = 30_000;

/** `ended`: the head has refused a key that it once gave. */
export const session = new Watched<{ key: string | null; ended?: boolean }>({ key: null });

/** Whether the latest request got no answer. */
export const headIsSilent = new Watched(false);

export class NoAnswer extends Error {
  constructor() {
    super("The head does not answer.");
  }
}

/** Takes up the stored key, and any that another tab gets from now on. */
export function restoreSession(): void {
  const restore = (): void => {
    const key = localStorage.getItem(STORED_KEY);
    if (key !== session.value.key) session.set({ key });
  };
  restore();
  addEventListener("storage", restore);
}

export async function signIn(proof: PostRoutes["/api/session"]["body"]): Promise<void> {
  const { key } = await post("/api/session", proof);
  localStorage.setItem(STORED_KEY, key);
  session.set({ key });
}

export function signOut(ended = false): void {
  localStorage.removeItem(STORED_KEY);
  session.set({ key: null, ended });
}

async function request(url: string, options: RequestInit): Promise<Blob> {
  const key = url === "/api/session" ? null : session.value.key;
  const headers = new Headers(options.headers);
  if (key) headers.set("Authorization", `Bearer ${key}`);
  let response: Response;
  let body: Blob;
  try {
    // Relative, so that a proxy may serve the page below a path.
    response = await fetch(`.${url}`, { ...options, headers });
    body = await response.blob();
  } catch {
    headIsSilent.set(true);
    throw new NoAnswer();
  }
  headIsSilent.set(false);
  if (response.ok) return body;
  if (response.status === 401 && key && key === session.value.key) signOut(true);
  const isOurs = body.type.startsWith("application/json");
  const error = isOurs ? (JSON.parse(await body.text()) as ApiError).error : undefined;
  throw new Error(error ?? `The request failed with status ${response.status}.`);
}

function urlOf(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const pairs = given.map(([name, value]) => `${name}=${encodeURIComponent(value!)}`);
  return pairs.length > 0 ? `${path}?${pairs.join("&")}` : path;
}

export type FilePath = "/api/csv" | "/api/report";

export async function get<Path extends Exclude<keyof GetRoutes, FilePath>>(
  path: Path,
  query: GetRoutes[Path]["query"],
): Promise<GetRoutes[Path]["answer"]> {
  const body = await request(urlOf(path, query), { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
  return JSON.parse(await body.text());
}

export const getFile = (path: FilePath, name: string): Promise<Blob> =>
  request(urlOf(path, { name }), {});

export async function post<Path extends keyof PostRoutes>(
  path: Path,
  body: PostRoutes[Path]["body"],
): Promise<PostRoutes[Path]["answer"]> {
  const headers = { "Content-Type": "application/json" };
  const answer = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
  return JSON.parse(await answer.text());
}
