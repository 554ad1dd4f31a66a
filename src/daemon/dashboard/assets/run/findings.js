// A run's findings, each beside its code, with the decisions that it can take.

import { h } from "../dom.js";
import { shortcut } from "../frame.js";
import { SEVERITY_NAMES, hasVerdict, needsDecision } from "../outcome.js";
import { badge, empty, facts, list, severityTag } from "../parts.js";
import { awaited, decide } from "./actions.js";
import { isWorking } from "./header.js";

/** @import { Choice, Excerpt, Issue, Run, Tone } from "../types.js" */

/** @type {{choice: Choice, label: string, key: string, decision?: Issue["user_decision"]}[]} */
const CHOICES = [
  { choice: "approve", label: "Approve", key: "a", decision: "approved" },
  { choice: "reject", label: "Reject", key: "r", decision: "rejected" },
  { choice: "defer", label: "Defer", key: "d", decision: "deferred" },
  { choice: "withdraw", label: "Undo", key: "u" },
];

/** @type {Record<Issue["citation"], [label: string, tone: Tone]>} */
const CITATIONS = {
  verified: ["Quote verified", "plain"],
  relocated: ["Location corrected", "plain"],
  unchecked: ["Quote unchecked", "warn"],
  missing: ["Cited code does not exist", "bad"],
};

/** @param {Run} run */
export function findings(run) {
  if (!hasVerdict(run)) return null;
  // A rejected finding keeps its place, so that the page holds still and the decision can be undone.
  const ruledOut = run.fp_eliminated.flatMap(({ issue, reason }) =>
    issue ? [{ ...issue, user_decision: /** @type {const} */ ("rejected"), resolution_note: reason }] : [],
  );
  const issues = [...run.issues, ...ruledOut].sort((a, b) => Number(a.id.slice(1)) - Number(b.id.slice(1)));
  const minor = issues.filter((issue) => issue.minor);
  const key = (/** @type {string} */ name) => h("kbd", {}, name);
  const keys = [
    key("j"),
    key("k"),
    " move ",
    CHOICES.map((entry) => [key(entry.key), ` ${entry.label.toLowerCase()} `]),
  ];
  const none = run.complete ? "The panel found nothing" : "Nothing was found in the part that was reviewed";
  return h(
    "section.stack.findings",
    { id: "findings" },
    h("div.heading", {}, h("h2", {}, "Findings"), issues.length > 0 && h("p.keys.note", {}, keys)),
    issues.length === 0 && h("div.card", {}, empty(none)),
    issues.filter((issue) => !issue.minor).map((issue) => finding(run, issue)),
    minor.length > 0 &&
      h(
        "details",
        { id: "fold minor" },
        h("summary", {}, `Minor findings (${minor.length})`),
        h(
          "div.stack",
          {},
          minor.map((issue) => finding(run, issue)),
        ),
      ),
  );
}

/**
 * @param {Issue} issue
 * @returns {[label: string, tone: Tone]}
 */
function standing(issue) {
  if (issue.resolution === "fixed") return ["Fixed", "good"];
  if (issue.user_decision === "rejected") return ["Rejected", "plain"];
  if (issue.user_decision === "deferred") return ["Deferred", "plain"];
  if (issue.resolution === "deferred") return ["The fix failed", "bad"];
  if (issue.user_decision === "approved") return ["Approved", "plain"];
  if (issue.minor) return ["Minor", "plain"];
  return needsDecision(issue) ? ["Needs a decision", "warn"] : ["Ready to fix", "plain"];
}

/**
 * @param {Run} run
 * @param {Issue} issue
 */
function finding(run, issue) {
  const isLocked = issue.resolution === "fixed" || isWorking(run) || awaited(run) === "fix";
  const choices = CHOICES.filter(({ decision }) => !isLocked && (decision || issue.user_decision));
  const buttons = choices.map(({ choice, label, key, decision }) => {
    const pressed = decision && String(decision === issue.user_decision);
    const props = {
      name: choice,
      "aria-label": `${label} ${issue.id}`,
      "aria-keyshortcuts": key,
      "aria-pressed": pressed,
    };
    return h(
      decision ? "button.button" : "button.button.ghost",
      { ...props, onclick: () => decide(run, issue, choice) },
      label,
    );
  });
  /** @param {Event} event */
  const onkeydown = (event) => {
    const pressed = choices.find(({ key }) => key === shortcut(event));
    if (!pressed) return;
    // The letter would otherwise land in the field that asks for a reason.
    event.preventDefault();
    decide(run, issue, pressed.choice);
  };
  const title = `${issue.id}-title`;
  const looks = { "data-severity": issue.severity, "data-decision": issue.user_decision };
  return h(
    "article.card.finding",
    { id: issue.id, tabindex: -1, "aria-labelledby": title, "data-stop": true, ...looks, onkeydown },
    h(
      "header",
      {},
      severityTag(issue.severity),
      h("h3", { id: title }, h("span.quiet", {}, issue.id), " ", issue.summary),
    ),
    h("div.sides", {}, account(run, issue), place(issue)),
    h(
      "footer",
      {},
      h("div.standing", {}, badge(...standing(issue)), h("span.quiet.prose", {}, issue.resolution_note)),
      h("div.row", {}, buttons),
    ),
  );
}

/**
 * @param {Run} run
 * @param {Issue} issue
 */
function account(run, issue) {
  const overrides = run.lead_overrides
    .filter(({ id }) => id === issue.id)
    .map(
      ({ original_severity, rationale }) =>
        `Was ${SEVERITY_NAMES[original_severity].toLowerCase()}: ${rationale}`,
    );
  const lapsed = issue.lapsed_decision;
  const kind = issue.classification === "A" ? "A, the fix is clear" : "B, a matter of judgement";
  return facts("account", {
    "Also at": issue.locations.slice(1).join(", "),
    Detail: issue.detail,
    Impact: issue.impact,
    Advice: issue.recommendation,
    Options: list(issue.options ?? []),
    Reference: issue.ref,
    Earlier: lapsed && `${lapsed.decision}, before the code around it changed. ${lapsed.reason}`,
    Lowered:
      issue.lowered &&
      `Reported as ${SEVERITY_NAMES[issue.lowered.original_severity].toLowerCase()}: ${issue.lowered.reason}`,
    Override: list(overrides),
    Score: issue.score?.toString(),
    Kind: `${issue.category} · class ${kind}`,
    "Found by": issue.from.join(", ") || issue.source,
  });
}

/** @param {Issue} issue */
function place({ location, citation, code, evidence }) {
  const caption = [
    h("code", {}, location),
    code?.deleted && badge("Deleted code", "plain"),
    badge(...CITATIONS[citation]),
  ];
  return h(
    "figure.code",
    {},
    h("figcaption", {}, caption),
    code && excerpt(code),
    // A quote that was found in the code is on the screen already.
    evidence &&
      (!code || citation === "unchecked") && [
        h("p.note", {}, "The inspector quoted:"),
        h("pre.quote", {}, evidence),
      ],
    !code && !evidence && h("p.note", {}, "This location names no lines of code."),
  );
}

/** @param {Excerpt} code */
function excerpt({ text, first_line, line, end_line }) {
  const lines = text
    .replace(/\r?\n$/, "")
    .split(/\r?\n/)
    .map((content, index) => {
      const number = first_line + index;
      return h(
        number >= line && number <= end_line ? "mark" : "span",
        { "data-line": number },
        h("span", {}, content, "\n"),
      );
    });
  return h("pre.lines", {}, lines);
}
