// The severities, from the gravest down, and their tags.

import { h } from "./dom.js";

/** @import { Counts, Severity } from "./types.js" */

/** @type {Record<Severity, string>} */
export const SEVERITY_NAMES = { C: "Critical", H: "High", M: "Medium", L: "Low" };
export const SEVERITIES = /** @type {Severity[]} */ (Object.keys(SEVERITY_NAMES));
/** What a filter by severity offers. */
export const SEVERITY_CHOICES = [["", "Any severity"], ...Object.entries(SEVERITY_NAMES)];

/**
 * @param {Severity} severity
 * @param {string} [label]
 */
export function severityTag(severity, label = SEVERITY_NAMES[severity]) {
  return h("span.tag", { "data-severity": severity }, label);
}

/** @param {Counts} counts */
export function countTags(counts, otherwise = "None") {
  const tags = SEVERITIES.filter((severity) => counts[severity]).map((severity) =>
    severityTag(severity, `${counts[severity]} ${SEVERITY_NAMES[severity].toLowerCase()}`),
  );
  return h("span.tags", {}, tags.length ? tags : h("span.quiet", {}, otherwise));
}
