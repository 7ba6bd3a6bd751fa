// Usage: node build.js FOLDER
// Writes the page's three files there. The same sources always give the same bytes.

import { copyFile, readFile } from "node:fs/promises";
import { build } from "esbuild";

/** A comment with the licences of these packages, which asks to be kept. */
async function notices(...packages) {
  const texts = packages.map((name) => readFile(`node_modules/${name}/LICENSE`, "utf8"));
  const parts = (await Promise.all(texts)).map((text, i) => `${packages[i]}\n\n${text.trim()}`);
  return `/*! Covey's dashboard, under Apache-2.0. It includes:\n\n${parts.join("\n\n")}\n*/`;
}

const folder = process.argv[2];
const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
await build({
  entryPoints: [
    { in: "src/main.tsx", out: "app" },
    { in: "src/styles/main.css", out: "app" },
  ],
  outdir: folder,
  bundle: true,
  minify: true,
  target: ["chrome111", "firefox115", "safari16.4"],
  banner: { js: await notices(...Object.keys(dependencies)), css: await notices("uplot") },
  logLevel: "warning",
});
await copyFile("src/index.html", `${folder}/index.html`);
