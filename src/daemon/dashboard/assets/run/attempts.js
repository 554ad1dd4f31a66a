// An agent's attempts as they stand at this moment.

import { now } from "../api.js";

/** @import { Agent, Attempt, Outcome, Tone } from "../types.js" */
/** @typedef {Attempt & {agent: string, number: number, label: string, tone: Tone}} Try */

/** @type {Record<Outcome, [label: string, tone: Tone]>} */
export const OUTCOMES = {
  running: ["Running", "busy"],
  ok: ["Answered", "good"],
  cached: ["From the cache", "good"],
  LEVEL_FAILURE: ["Model failed", "warn"],
  ENGINE_FAILURE: ["Engine failed", "bad"],
  cancelled: ["Stopped", "plain"],
};

/**
 * @param {Agent} agent
 * @returns {Try[]}
 */
export function attemptsOf(agent) {
  return agent.attempts.map((attempt, index) => {
    // A crash leaves an attempt without an end, and its clock must not run for ever.
    const isLost = attempt.outcome === "running" && agent.status !== "running";
    const [label, tone] = OUTCOMES[isLost ? "cancelled" : attempt.outcome];
    const duration_ms = tone === "busy" ? Math.max(0, now() - attempt.started_at_ms) : attempt.duration_ms;
    return { ...attempt, agent: agent.name, number: index + 1, label, tone, duration_ms };
  });
}
