// The log of one of a run's attempts, beside the list of them all.

import { get, runPath } from "../api.js";
import { h } from "../dom.js";
import { cost, duration, runName, tokens } from "../format.js";
import { badge, callout, empty, facts, logLink, panel } from "../parts.js";
import { attemptsOf } from "../run/attempts.js";
import { header, isWorking, pace } from "../run/header.js";

/** @import { Log, Page, Run } from "../types.js" */
/** @import { Try } from "../run/attempts.js" */

/**
 * @param {URLSearchParams} fields
 * @param {string} id
 * @returns {Promise<Page>}
 */
export async function logs(fields, id) {
  /** @type {Run} */
  const run = await get(runPath(id));
  const all = () => run.agents.flatMap(attemptsOf);
  const isAsked = (/** @type {Try} */ { agent, number }) =>
    agent === fields.get("agent") && String(number) === fields.get("attempt");
  const index = Math.max(0, all().findIndex(isAsked));
  const { agent, number } = all()[index] ?? {};
  /** @type {{logs: Log[]}} */
  const { logs } = agent ? await get(`${runPath(id)}/logs`, { agent }) : { logs: [] };
  const text = logs.find((log) => log.agent === agent && log.attempt === number)?.log;

  const draw = () => {
    const chosen = all()[index];
    if (!chosen) return h("div.card", {}, empty("No agent has run, so there is no log"));
    const links = all().map((attempt, at) =>
      h(
        `a.${attempt.tone}`,
        {
          href: logLink(id, attempt.agent, attempt.number),
          "aria-current": at === index && "true",
          "data-stop": true,
        },
        h("span.strong", {}, attempt.agent),
        h("span.note", {}, `${attempt.level} · ${attempt.label}`),
      ),
    );
    return h("div.logs", {}, h("nav.card", { "aria-label": "Attempts" }, links), sheet(chosen, text));
  };
  return {
    title: `Logs of ${runName(run)}`,
    ...pace(run),
    // No event tells that a log has grown.
    isPolled: isWorking(run),
    draw: () => [header(run, "Logs"), draw()],
  };
}

/**
 * @param {Try} attempt
 * @param {string | null | undefined} text
 */
function sheet(attempt, text) {
  const isRunning = attempt.tone === "busy";
  let absence = "This attempt left no log, or gc has removed it";
  if (isRunning) absence = "Nothing yet. Over HTTP and on a worker, the log appears when the attempt ends";
  if (attempt.outcome === "cached") absence = "The answer came from the cache, so nothing ran";
  return panel(
    `${attempt.agent}, attempt ${attempt.number}`,
    badge(attempt.label, attempt.tone),
    h(
      "div.padded.stack",
      {},
      facts("figures", {
        Level: attempt.level,
        Engine: attempt.engine,
        Model: attempt.model,
        Mode: attempt.mode,
        Time: duration(attempt.duration_ms),
        Tokens: !isRunning && tokens(attempt.usage),
        Cost: !isRunning && cost(attempt.usage.cost_usd),
      }),
      attempt.reason && callout(attempt.tone, `${attempt.label}:`, attempt.reason),
      text ? h("pre.log", { tabindex: 0, role: "group", "aria-label": "Log" }, text) : empty(absence),
    ),
  );
}
