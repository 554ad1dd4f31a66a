// What is open in all repositories, the worst first.

import { field, runLink } from "../address.js";
import { get } from "../api.js";
import { FEW, block, fold } from "../blocks.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import {
  badge,
  callout,
  empty,
  filter,
  heading,
  ownerFilters,
  panel,
  searchBox,
  searchTest,
} from "../parts.js";
import { SEVERITY_CHOICES, countTags, severityTag } from "../severity.js";
import { prose } from "../text.js";

/** @import { InboxIssue, InboxReview, Inboxes, Page, Repos } from "../types.js" */

const ROW_HEIGHT = 64;

/**
 * @param {URLSearchParams} fields
 * @returns {Promise<Page>}
 */
export async function inbox(fields) {
  /** @type {[Inboxes, Repos]} */
  const [{ open, issues, reviews, unread }, known] = await Promise.all([
    get("/v1/inboxes", { repo: fields.get("repo"), team: fields.get("team") }),
    get("/v1/repos"),
  ]);
  const draw = () => {
    const [matches, severity] = [searchTest(), field("severity")];
    const shown = issues.filter(
      (it) => (!severity || it.severity === severity) && matches([it.repo, it.name, it.summary, it.location]),
    );
    const [minor, major] = [shown.filter((it) => it.minor), shown.filter((it) => !it.minor)];
    const rows = (/** @type {InboxIssue[]} */ some) => some.map((issue) => row(issue, issues.length > FEW));
    return [
      heading(
        "Inbox",
        "The issues that are open in today's code, whichever review reported them.",
        ownerFilters(known),
      ),
      unread.map(({ repo, reason }) =>
        callout("warn", `The inbox of ${repo} cannot be read:`, prose(reason)),
      ),
      issues.length > 0 &&
        h(
          "div.row.filters",
          {},
          searchBox("Search the issues"),
          filter("Severity", "severity", SEVERITY_CHOICES),
        ),
      panel(
        "Open issues",
        countTags(open),
        !shown.length && empty(issues.length ? "No issue matches" : "Nothing is open"),
        rows(major),
        minor.length > 0 &&
          h(
            "div.record.flush",
            {},
            fold("fold minor", count(minor.length, "minor issue"), () => rows(minor)),
          ),
      ),
      reviews.length > 0 && panel("Not reviewed in full", null, reviews.map(unfinished)),
    ];
  };
  return { title: "Inbox", ignoresAgents: true, loadsBy: ["repo", "team"], draw };
}

/**
 * @param {InboxIssue} issue
 * @param {boolean} isLazy
 */
function row({ repo, name, run, id, severity, summary, location, other_branch, changed, standing }, isLazy) {
  const notes = [
    repo,
    name,
    location,
    other_branch && `on ${other_branch}`,
    changed && "the code around it has changed",
  ];
  const draw = () => [
    severityTag(severity),
    h(
      "div",
      {},
      h("a.strong.covers", { href: runLink(run, "", { issue: id }), "data-stop": true }, prose(summary)),
      h("p.note", {}, notes.filter(Boolean).join(" · ")),
    ),
    badge(standing),
  ];
  return block("div.entry", { id: `${run}/${id}` }, draw, isLazy ? ROW_HEIGHT : undefined);
}

/** @param {InboxReview} review */
function unfinished({ repo, title, run, state, reason, next }) {
  const tone = state === "running" ? "busy" : state === "waiting" ? "plain" : "warn";
  return h(
    "div.entry",
    {},
    h(
      "div",
      {},
      h(run ? "a.strong.covers" : "span.strong", { href: run && runLink(run) }, `${repo}: ${title}`),
      h("p.note", {}, prose(reason), next && [reason && " · ", "Next: ", h("code", {}, next)]),
    ),
    badge({ text: state, tone }),
  );
}
