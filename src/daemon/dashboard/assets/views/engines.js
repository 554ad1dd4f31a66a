// The health of the engines, and the workers of the fleet.

import { get, messageOf } from "../api.js";
import { h } from "../dom.js";
import { count, relative } from "../format.js";
import { badge, callout, empty, heading, panel, table } from "../parts.js";

/** @import { Engine, Fleet, Offer, Page, Worker } from "../types.js" */

/** @returns {Promise<Page>} */
export async function engines() {
  /** @type {[{engines: Engine[]}, Fleet]} */
  const [{ engines }, fleet] = await Promise.all([
    get("/v1/engines"),
    // Trouble with the fleet must not hide the engines.
    get("/v1/workers").catch((error) => ({
      workers: null,
      warnings: [messageOf(error)],
    })),
  ]);
  const none = () =>
    empty("No engine is set up", h("p.quiet", {}, h("code", {}, "assize doctor"), " says what is missing."));
  return {
    title: "Engines",
    isPolled: true,
    draw: () => [
      heading(
        "Engines",
        "Every run shares this view of their health, and passes over an engine that is out.",
      ),
      h("div.card", {}, engines.length ? engineRows(engines) : none()),
      fleet.warnings.map((warning) => callout("warn", "Fleet:", warning)),
      fleet.workers && workerPanel(fleet.workers),
    ],
  };
}

/**
 * @param {number} running
 * @param {number} most
 */
function load(running, most) {
  const meter = h("span.meter", { "--size": Math.min(1, running / Math.max(1, most)) });
  return h("span.load", {}, meter, `${running} of ${most}`);
}

/** @param {Engine} engine */
function health({ state, strikes, cooling_until_ms: until }) {
  if (state === "missing") return badge("Missing", "bad");
  if (until) return [badge("Cooling down", "warn"), h("p.note", {}, `Back ${relative(until)}`)];
  return [badge("Ready", "good"), strikes > 0 && h("p.note", {}, `${count(strikes, "failure")} in a row`)];
}

/** @param {Engine[]} engines */
function engineRows(engines) {
  return table(engines, {
    Engine: ({ name, kind, remote }) => [
      h("span.strong", {}, name),
      h("p.note", {}, remote ? "on the fleet" : kind),
    ],
    Health: health,
    Levels: ({ levels }) =>
      h(
        "span.tags",
        {},
        levels.map((level) => h("span.tag", {}, level)),
      ),
    Running: (engine) => load(engine.running, engine.max_parallel),
    "Last trouble": ({ reason }) => h("p.quiet.prose", {}, reason ?? "–"),
  });
}

/**
 * @param {Worker} worker
 * @param {Offer} offer
 */
function offerHealth(worker, { outage }) {
  if (worker.draining) return badge("Draining", "plain");
  if (!outage) return badge("Ready", "good");
  return [badge("Out", "warn"), h("p.note.prose", {}, `Back ${relative(outage.until_ms)}: ${outage.reason}`)];
}

/** @param {Worker[]} workers */
function workerPanel(workers) {
  const offers = workers.flatMap((worker) => worker.engines.map((offer) => ({ worker, offer })));
  const rows = table(offers, {
    Worker: ({ worker }) => [h("span.strong", {}, worker.name), h("p.note", {}, worker.labels.join(" · "))],
    Health: ({ worker, offer }) => offerHealth(worker, offer),
    Engine: ({ offer }) => offer.name,
    Running: ({ offer }) => load(offer.running, offer.capacity),
    Release: ({ worker }) => worker.release,
  });
  const none = empty(
    "No worker is connected",
    h("p.quiet", {}, "Start one with ", h("code", {}, "assize worker"), "."),
  );
  return panel("Fleet", h("span.quiet", {}, count(workers.length, "worker")), workers.length ? rows : none);
}
