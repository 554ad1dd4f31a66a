// What surrounds every view: the bar, the state of the connection, messages and questions.

import { byId, h, patch } from "./dom.js";
import { callout } from "./parts.js";

/** @import { Tone } from "./types.js" */

const MESSAGE_MS = 6000;
const THEME_KEY = "assize-theme";
let messageTimer = 0;

export function startFrame() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
  byId("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    // Back at the system's theme, it follows the system again.
    root.dataset.theme = next === system ? "" : next;
    localStorage.setItem(THEME_KEY, root.dataset.theme);
  };
  byId("skip").onclick = (event) => {
    event.preventDefault();
    byId("main").focus();
  };
  addEventListener("keydown", (event) => {
    const step = { j: 1, k: -1 }[shortcut(event)];
    if (!step || document.querySelector("dialog")) return;
    const stops = [...byId("main").querySelectorAll("[data-stop]")];
    const at = stops.findIndex((stop) => stop.contains(document.activeElement));
    const next = stops[Math.max(0, at + step)];
    if (next instanceof HTMLElement) next.focus();
  });
}

/**
 * The key of a press that is neither typing nor the browser's own, else nothing.
 * @param {Event} event
 */
export function shortcut(event) {
  if (!(event instanceof KeyboardEvent) || event.ctrlKey || event.metaKey || event.altKey) return "";
  return event.target instanceof Element && event.target.matches("input, select, textarea") ? "" : event.key;
}

/** @param {string} path */
export function showSection(path) {
  const section = `#/${path.split("/")[1] ?? ""}`.replace("runs", "");
  for (const link of byId("sections").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === section ? "page" : null;
  }
}

/** @param {import("./live.js").Connection} connection */
export function showConnection(connection) {
  document.body.dataset.connection = connection;
  patch(
    byId("connection"),
    { live: "Live", disconnected: "Offline", "signed-out": "Signed out" }[connection],
  );
  patch(byId("banner"), [
    connection === "disconnected" &&
      callout("warn", "The daemon does not answer.", "This is how things last stood. Trying to reconnect…"),
    connection === "signed-out" &&
      callout("bad", "You are signed out.", h("a", { href: "/sign-in" }, "Sign in again")),
  ]);
}

/**
 * Says what came of an action. Bad news stays until it is dismissed.
 * @param {Tone} tone
 * @param {string} text
 */
export function tell(tone, text) {
  const dismiss = () => patch(byId("message"), []);
  const button = h("button.button.ghost", { onclick: dismiss }, "Dismiss");
  patch(byId("message"), h(`div.toast.${tone}`, {}, h("p", {}, text), button));
  clearTimeout(messageTimer);
  if (tone !== "bad" && tone !== "warn") messageTimer = setTimeout(dismiss, MESSAGE_MS);
}

/**
 * Asks before an action, and with `field` for a line of text too.
 * @param {{title: string, text: string, action: string, field?: string}} question
 * @returns {Promise<string | null>} Null if the user backs out.
 */
export function ask({ title, text, action, field }) {
  const input = /** @type {HTMLInputElement} */ (
    h("input", { required: true, pattern: ".*\\S.*", maxlength: 2000, autocomplete: "off" })
  );
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "question" }));
  const buttons = [
    h("button.button", { type: "button", onclick: () => dialog.close() }, "Back"),
    h("button.button.primary", { value: "yes" }, action),
  ];
  dialog.append(
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", { id: "question" }, title),
      h("p.quiet", {}, text),
      field && h("label.field", {}, field, input),
      h("div.row.end", {}, buttons),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue ? input.value.trim() : null);
    };
  });
}
