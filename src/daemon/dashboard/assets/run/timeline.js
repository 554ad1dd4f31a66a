// A run's attempts on one axis of time, an agent to a row, with the reason for each escalation.

import { legend } from "../chart.js";
import { h } from "../dom.js";
import { duration, marks } from "../format.js";
import { activityOf } from "../live.js";
import { isUnderway } from "../outcome.js";
import { empty, logLink, panel } from "../parts.js";
import { OUTCOMES, attemptsOf } from "./attempts.js";

/** @import { Agent, Run } from "../types.js" */
/** @import { Try } from "./attempts.js" */

/** Fixers may start days after the review, which would leave no room for either. */
const LONGEST_PAUSE_MS = 2000;
const STEPS_MS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600].map(
  (s) => s * 1000,
);

/**
 * Where each attempt starts on an axis that leaves out long pauses.
 * @param {Try[]} attempts
 */
function layOut(attempts) {
  const inOrder = attempts.toSorted((a, b) => a.started_at_ms - b.started_at_ms);
  const first = inOrder[0]?.started_at_ms ?? 0;
  let [origin, end] = [first, first];
  /** @type {Map<Try, number>} */
  const starts = new Map();
  for (const attempt of inOrder) {
    origin += Math.max(0, attempt.started_at_ms - end - LONGEST_PAUSE_MS);
    end = Math.max(end, attempt.started_at_ms + attempt.duration_ms);
    starts.set(attempt, attempt.started_at_ms - origin);
  }
  return { starts, length: end - origin, hasPauses: origin > first };
}

/** @param {Run} run */
export function timeline(run) {
  if (!run.agents.length) {
    const waiting = run.status === "queued" ? "Waiting for its turn" : "Preparing";
    return isUnderway(run) && panel("Timeline", null, empty(waiting));
  }
  const lanes = run.agents.map((agent) => ({ agent, attempts: attemptsOf(agent) }));
  const all = lanes.flatMap((lane) => lane.attempts);
  const { starts, length, hasPauses } = layOut(all);
  const ticks = marks(length, STEPS_MS);
  const span = ticks.at(-1) ?? 1;

  /** @param {Try} attempt */
  const bar = (attempt) => {
    const engine = [attempt.engine, attempt.model].filter(Boolean).join(" ");
    const title = `${attempt.level} ${engine}: ${attempt.label}, ${duration(attempt.duration_ms)}`;
    const place = { "--at": (starts.get(attempt) ?? 0) / span, "--size": attempt.duration_ms / span };
    const href = logLink(run.run, attempt.agent, attempt.number);
    return h(
      `a.bar.${attempt.tone}`,
      { href, title, "aria-label": title, ...place },
      h("b", {}, attempt.level),
      ` ${engine}`,
    );
  };
  const rows = lanes.map(({ agent, attempts }) =>
    h(
      "li.lane",
      { id: `agent-${agent.name}`, "data-status": agent.status },
      h("span.who", { title: agent.name }, agent.name),
      h("div.track", {}, attempts.map(bar)),
      h("span.took", {}, took(agent, attempts)),
      remarks(run, agent, attempts),
    ),
  );
  const axis = h(
    "div.track",
    {},
    ticks.map((tick) => h("span", { "--at": tick / span }, duration(tick))),
  );
  const seen = Object.values(OUTCOMES).filter(([label]) => all.some((attempt) => attempt.label === label));
  return panel(
    "Timeline",
    legend(seen.map(([label, tone]) => [h(`i.${tone}`), label])),
    h(
      "div.timeline",
      { "--steps": ticks.length - 1 },
      h("div.lane.axis", { "aria-hidden": "true" }, axis),
      h("ol", {}, rows),
      hasPauses && h("p.note", {}, "Pauses in which no agent ran are shortened."),
    ),
  );
}

/**
 * @param {Agent} agent
 * @param {Try[]} attempts
 */
function took(agent, attempts) {
  if (agent.status === "running" && attempts.at(-1)?.tone !== "busy") return "waiting";
  if (attempts.at(-1)?.outcome === "cached") return "cached";
  return duration(attempts.reduce((sum, attempt) => sum + attempt.duration_ms, 0));
}

/**
 * Why the agent moved on from each attempt, and how it stands now.
 * @param {Run} run
 * @param {Agent} agent
 * @param {Try[]} attempts
 */
function remarks(run, agent, attempts) {
  /** @type {(tone: string, lead: string, text?: string | null) => HTMLElement} */
  const remark = (tone, lead, text) => h(`p.remark.${tone}`, {}, h("b", {}, lead), " ", text);
  const moves = attempts.map((attempt, index) => {
    const next = attempts[index + 1];
    if (!next || !attempt.reason) return null;
    const lead =
      next.level === attempt.level
        ? `Retried on ${next.level}`
        : `Escalated ${attempt.level} → ${next.level}`;
    return remark(attempt.tone, lead, attempt.reason);
  });
  const activity = attempts.at(-1)?.tone === "busy" && activityOf(run.run, agent.name);
  return [
    moves,
    activity && remark("busy", "Now", activity),
    agent.status === "did_not_complete" &&
      remark("bad", "Did not complete", agent.reason ?? attempts.at(-1)?.reason),
  ];
}
