// Starts the dashboard: ties the address to a view, and the daemon's events to the screen.

import { ApiError } from "./api.js";
import { byId } from "./dom.js";
import { showConnection, showSection, startFrame, tell } from "./frame.js";
import { follow } from "./live.js";
import { refresh, show, shownRun } from "./screen.js";
import { engines } from "./views/engines.js";
import { logs } from "./views/logs.js";
import { run } from "./views/run.js";
import { runs } from "./views/runs.js";
import { schedules } from "./views/schedules.js";
import { start } from "./views/start.js";
import { trends } from "./views/trends.js";

/** @type {[RegExp, (fields: URLSearchParams, id: string) => Promise<import("./types.js").Page>][]} */
const ROUTES = [
  [/^\/?$/, runs],
  [/^\/runs\/([\w-]+)$/, run],
  [/^\/runs\/([\w-]+)\/logs$/, logs],
  [/^\/trends$/, trends],
  [/^\/engines$/, engines],
  [/^\/schedules$/, schedules],
  [/^\/start$/, start],
];

/** @param {string} address */
function place(address) {
  const [path = "", search] = new URL(address).hash.slice(1).split("?");
  return { path, fields: new URLSearchParams(search) };
}

function route() {
  const { path, fields } = place(location.href);
  showSection(path);
  return show(async () => {
    for (const [pattern, view] of ROUTES) {
      const match = pattern.exec(path);
      if (match) return view(fields, match[1] ?? "");
    }
    throw new ApiError(404, "The dashboard has no such page.");
  });
}

addEventListener("hashchange", async ({ oldURL, newURL }) => {
  await route();
  const [from, to] = [place(oldURL), place(newURL)];
  // A filter keeps the focus. Another page starts at its top, for a screen reader too.
  if (from.path === to.path && from.fields.get("before") === to.fields.get("before")) return;
  scrollTo(0, 0);
  byId("main").querySelector("h1")?.focus({ preventScroll: true });
});

startFrame();
route();
follow(
  (event) => {
    const shown = shownRun();
    if (event.type === "notice" && event.run === shown) tell("plain", event.text ?? "");
    if (event.seq && (!shown || event.run === shown)) refresh();
  },
  (connection) => {
    showConnection(connection);
    if (connection === "live") refresh();
  },
);
