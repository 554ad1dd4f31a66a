// One run: its outcome, its timeline and its findings.

import { get, runPath } from "../api.js";
import { runName } from "../format.js";
import { findings } from "../run/findings.js";
import { header, pace } from "../run/header.js";
import { record } from "../run/record.js";
import { timeline } from "../run/timeline.js";

/** @import { Page, Run } from "../types.js" */

/**
 * @param {URLSearchParams} _fields
 * @param {string} id
 * @returns {Promise<Page>}
 */
export async function run(_fields, id) {
  /** @type {Run} */
  const report = await get(runPath(id));
  return {
    title: runName(report),
    ...pace(report),
    draw: () => [header(report, "Overview"), timeline(report), findings(report), record(report)],
  };
}
