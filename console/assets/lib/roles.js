// What the token may do. The server decides; the console only leaves out what would be refused.

import { filled, get } from "./api.js";

/** Roles change only when the server restarts, so they are asked for once. @param {string} topic */
export async function loadRoles(topic = "") {
  if (!known.has(topic)) known.set(topic, (await get("v1/roles", filled({ topic }))).roles);
}

/** Without a topic: on any topic. @param {Role} role */
export function may(role, topic = "") {
  return known.get(topic)?.includes(role) ?? false;
}

export function forgetRoles() {
  known.clear();
}

/** @type {Map<string, string[]>} */
const known = new Map();
