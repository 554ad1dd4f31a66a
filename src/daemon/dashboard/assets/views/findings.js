// A run's findings in order of rank, each with its change. Until there is a verdict, its agents stand here.

import { field, linkWith } from "../address.js";
import { get, runPath } from "../api.js";
import { FEW, fold, unfold } from "../blocks.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { empty, filter, searchBox, searchTest } from "../parts.js";
import { findingCard } from "../run/finding.js";
import { header, pace } from "../run/header.js";
import { withIndex } from "../run/index.js";
import { intent } from "../run/intent.js";
import { record } from "../run/record.js";
import { timeline } from "../run/timeline.js";
import { SEVERITY_CHOICES } from "../severity.js";

/** @import { Finding, Page, RunView } from "../types.js" */

const CARD_HEIGHT = 520;
const MINOR = "fold minor";
const GROUPS = [
  ["", "Any state"],
  ["undecided", "Needs a decision"],
  ["open", "Open"],
  ["fixed", "Fixed"],
  ["deferred", "Deferred"],
  ["rejected", "Rejected"],
];
const KEYS = { "j k": "move", a: "approve", r: "reject", d: "defer", u: "undo", f: "fix", q: "ask" };

/**
 * @param {URLSearchParams} _fields
 * @param {string} id
 * @returns {Promise<Page>}
 */
export async function findings(_fields, id) {
  /** @type {RunView} */
  const view = await get(`${runPath(id)}/view`);
  const aim = () => {
    if (view.findings.some(({ id, minor }) => minor && id === field("issue"))) unfold(MINOR);
    return field("issue");
  };
  const main = () => (view.summary.has_verdict ? section(view) : timeline(view));
  const draw = () => [header(view, ""), intent(view), main(), record(view)];
  return { title: view.summary.title, ...pace(view), loadsBy: [], aim, draw };
}

/** @param {RunView} view */
function chosen({ findings }) {
  const [severity, show, matches] = [field("severity"), field("show"), searchTest()];
  return findings.filter(
    (it) =>
      (!severity || it.severity === severity) &&
      (!show || (show === "undecided" ? it.needs_decision : it.group === show)) &&
      matches([it.id, it.summary, it.detail, it.impact, it.recommendation, it.category, ...it.locations]),
  );
}

/** @param {RunView} view */
function section(view) {
  if (!view.findings.length) return h("div.card", { id: "findings" }, empty(view.why_no_findings));
  const shown = chosen(view);
  const [minor, major] = [shown.filter((it) => it.minor), shown.filter((it) => !it.minor)];
  const height = view.findings.length > FEW ? CARD_HEIGHT : undefined;
  const cards = (/** @type {Finding[]} */ some) =>
    some.map((finding) => findingCard(view, finding, { height }));
  const everything = linkWith({ q: null, severity: null, show: null });
  const content = [
    !shown.length &&
      h("div.card", {}, empty("No issue matches", h("a.button", { href: everything }, "Show all"))),
    cards(major),
    minor.length > 0 &&
      fold(MINOR, count(minor.length, "minor issue"), () => h("div.stack", {}, cards(minor))),
  ];
  const links = () =>
    shown.map(({ id, severity, summary, group, minor }) => {
      const looks = { "data-severity": severity, "data-group": group, "data-minor": minor };
      return h("a", { href: linkWith({ issue: id }), ...looks }, `${id} ${summary.replaceAll("`", "")}`);
    });
  const total = count(view.findings.length, "issue");
  const title = shown.length < view.findings.length ? `${shown.length} of ${total}` : total;
  return h(
    "section.stack",
    { id: "findings" },
    h("h2.unseen", {}, "Issues"),
    controls(view),
    view.findings.length > 3 ? withIndex(title, links, content) : h("div.stack", {}, content),
  );
}

/** @param {RunView} view */
function controls({ actions }) {
  const keys = Object.entries(KEYS).map(([keys, effect]) => [
    keys.split(" ").map((key) => h("kbd", {}, key)),
    ` ${effect} `,
  ]);
  const filters = [filter("Severity", "severity", SEVERITY_CHOICES), filter("State", "show", GROUPS)];
  return h(
    "div.heading",
    {},
    h("div.row.filters", {}, searchBox("Search the issues"), filters),
    actions.includes("decide") && h("p.keys.note", {}, keys),
  );
}
