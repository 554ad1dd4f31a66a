// Follows the daemon's events, and takes up where it left off when the connection breaks.

import { get, hasStatus } from "./api.js";

/** @import { Envelope, Standing } from "./types.js" */
/** @typedef {"live" | "disconnected" | "signed-out"} Connection */

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 8000;

/** @type {Map<string, string>} */
const activities = new Map();
/** @type {WebSocket | undefined} */
let socket;

/** A WebSocket can outlast the sign-in that opened it, or the network. A new one tells how things stand. */
export function reconnect() {
  socket?.close();
}

/**
 * What a running agent was last seen doing.
 * @param {string} run
 * @param {string} agent
 */
export function activityOf(run, agent) {
  return activities.get(`${run} ${agent}`);
}

/**
 * @param {(event: Envelope) => void} onEvent
 * @param {(connection: Connection) => void} onConnection
 */
export function follow(onEvent, onConnection) {
  /** @type {number | undefined} */
  let after;
  let pauseMs = FIRST_PAUSE_MS;

  /** @param {Connection} connection */
  function retry(connection) {
    onConnection(connection);
    setTimeout(connect, pauseMs);
    pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
  }

  /** @param {Envelope} event */
  function hear(event) {
    after = event.seq ?? after;
    const key = `${event.run} ${event.agent}`;
    if (event.activity) activities.set(key, event.activity);
    if (event.type === "attempt.finished") activities.delete(key);
    onEvent(event);
  }

  async function connect() {
    // A WebSocket does not tell why it was refused, and this request does.
    try {
      /** @type {Standing} */
      const standing = await get("/v1/daemon");
      after ??= standing.seq;
      document.body.dataset.caller = standing.caller;
    } catch (error) {
      return retry(hasStatus(error, 401) ? "signed-out" : "disconnected");
    }
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/events?after=${after}`);
    socket.onopen = () => {
      pauseMs = FIRST_PAUSE_MS;
      onConnection("live");
    };
    socket.onmessage = (message) => hear(JSON.parse(message.data));
    socket.onclose = () => retry("disconnected");
  }

  connect();
}
