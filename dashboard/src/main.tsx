import { render } from "preact";
import type { Report } from "./api_types";
import { restoreSession } from "./data/client";
import { App, ReportApp } from "./views/app";

const root = document.getElementById("app")!;
const embedded = document.getElementById("covey-report");
root.replaceChildren();
if (embedded) {
  render(<ReportApp report={JSON.parse(embedded.textContent) as Report} />, root);
} else {
  restoreSession();
  render(<App />, root);
}
