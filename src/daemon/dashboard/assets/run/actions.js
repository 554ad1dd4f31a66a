// What a lead does to a run: decide, fix, finish and cancel.

import { messageOf, post, runPath } from "../api.js";
import { count } from "../format.js";
import { ask, tell } from "../frame.js";
import { isDueForFixing, needsDecision } from "../outcome.js";
import { redraw, refresh } from "../screen.js";

/** @import { Choice, Fixes, Issue, Run, Tone } from "../types.js" */

/**
 * The last request for each run that has any under way. The daemon takes one change of a batch at a
 * time, so quick decisions wait in line here.
 * @type {Map<string, {route: string, done: Promise<void>}>}
 */
const pending = new Map();

/**
 * The route of the request that a run is waiting for.
 * @param {Run} run
 */
export function awaited(run) {
  return pending.get(run.run)?.route;
}

/**
 * @param {Run} run
 * @param {string} route
 * @param {object} body
 * @param {(answer: any) => [Tone, string]} describe
 */
async function send(run, route, body, describe) {
  const done = (pending.get(run.run)?.done ?? Promise.resolve())
    .then(async () => tell(...describe(await post(`${runPath(run.run)}/${route}`, body))))
    .catch((error) => tell("bad", messageOf(error)));
  pending.set(run.run, { route, done });
  redraw();
  await done;
  if (pending.get(run.run)?.done === done) pending.delete(run.run);
  refresh();
}

const QUESTIONS = {
  reject: { action: "Reject", field: "Why is it not a problem?" },
  defer: { action: "Defer", field: "Why can it wait?" },
};
const DONE = {
  approve: "is approved",
  reject: "is rejected",
  defer: "is deferred",
  withdraw: "is open again",
};

/**
 * @param {Run} run
 * @param {Issue} issue
 * @param {Choice} choice
 */
export async function decide(run, issue, choice) {
  const question = choice === "reject" || choice === "defer" ? QUESTIONS[choice] : null;
  const reason = question
    ? await ask({ ...question, title: `${question.action} ${issue.id}`, text: issue.summary })
    : "";
  if (reason === null) return;
  const body = { decisions: { [issue.id]: choice }, reason };
  await send(run, "decisions", body, () => ["plain", `${issue.id} ${DONE[choice]}.`]);
}

/** @param {Run} run */
export async function fix(run) {
  const ids = run.issues.filter(isDueForFixing).map((issue) => issue.id);
  const text = `Agents will edit the work tree of ${run.repo} to fix ${ids.join(", ")}. Nothing is committed.`;
  if ((await ask({ title: `Fix ${count(ids.length, "finding")}?`, text, action: "Fix" })) === null) return;
  await send(run, "fix", {}, (/** @type {Fixes} */ { total, fixed, unfixed }) => {
    const open = unfixed.map(({ id, reason }) => `\n${id} stays open: ${reason}`).join("");
    return [fixed.length < total ? "warn" : "plain", `Fixed ${fixed.length} of ${total}.${open}`];
  });
}

/** @param {Run} run */
export async function finish(run) {
  const open = run.issues.filter(needsDecision).length;
  const text = `It is archived with ${count(open, "finding")} undecided. You can still decide later.`;
  if (open && (await ask({ title: "Finish this batch?", text, action: "Finish" })) === null) return;
  await send(run, "finish", {}, () => ["plain", "The batch is archived."]);
}

/** @param {Run} run */
export async function cancel(run) {
  const text = "Its agents are stopped. Answers that have come are kept.";
  if ((await ask({ title: "Cancel this run?", text, action: "Cancel the run" })) === null) return;
  // It must not wait behind the fixes that it is to stop.
  pending.delete(run.run);
  await send(run, "cancel", {}, () => ["plain", "The run has stopped."]);
}
