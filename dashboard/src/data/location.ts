// The current route.

import { type Route, hrefOf, parseRoute } from "../model/route";
import { Watched } from "./watched";

export const route = new Watched(parseRoute(location.hash));

addEventListener("hashchange", () => route.set(parseRoute(location.hash)));

/** Changes part of the route, with no new entry in the browser's history. */
export function amendRoute(changes: Route): void {
  const href = hrefOf({ ...route.value, ...changes });
  route.set(parseRoute(href));
  history.replaceState(null, "", href);
}
