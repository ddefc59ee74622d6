/** The calls that can share a request, and how each caller gets its own answer from the reply. */

import { randomUUID } from "node:crypto";
import { LaterqError } from "./errors.js";
import type { Batching } from "./gather.js";
import type { ChangeReport, Published, Settled } from "./replies.js";
import type { Message } from "./requests.js";
import { NO_RETRY, type RetryPolicy } from "./retry.js";
import type { Transport } from "./transport.js";
import { encode } from "./wire.js";

/** A message that is safe to repeat. */
export class Outgoing {
  readonly json: string;
  /** Whether a `duplicate` can only be the client's own repeat of a `created`. */
  readonly #creates: boolean;

  constructor(message: Message, retry: RetryPolicy) {
    const needsId = retry.forMs > 0 && (message.dedupId ?? null) === null;
    this.json = encode(needsId ? { ...message, dedupId: randomUUID() } : message);
    this.#creates = needsId && (message.ifExists ?? "add") === "add";
  }

  answer(reply: Published): Published {
    return this.#creates && reply.outcome === "duplicate"
      ? { ...reply, outcome: "created" }
      : reply;
  }
}

export function sends(http: Transport, topic: string, retry: RetryPolicy): Batching<Published> {
  const post = async (entries: string[]) =>
    // One goes as an object, so that a refusal names no index.
    publish(http, topic, entries.length === 1 ? entries.join() : entries, retry);
  return { name: `${topic}/messages`, retry, post };
}

export async function publish(
  http: Transport,
  topic: string,
  entries: string | string[],
  { forMs: retryForMs }: RetryPolicy,
): Promise<Published[]> {
  const json = typeof entries === "string" ? entries : `[${entries.join()}]`;
  const reply = await http.post<Published[]>(`${topic}/messages`, "outcome", json, { retryForMs });
  const published = [reply].flat();
  if (published.length !== [entries].flat().length) {
    throw new LaterqError("the answer has not one entry for each message", { status: 201 });
  }
  return published;
}

/** Gives for each key whether none of its messages was due. */
export function keyCancels(
  http: Transport,
  topic: string,
  tag: string | undefined,
  retry: RetryPolicy,
): Batching<boolean> {
  const path = `${topic}/cancel`;
  async function post(keys: string[]): Promise<boolean[]> {
    const more = { retryForMs: retry.forMs };
    const report = await http.post<ChangeReport>(path, "tooLate", { keys, tag }, more);
    if (keys.length === 1) return [report.tooLate === 0];
    const late = report.messages.filter((change) => change.outcome === "too_late");
    if (late.length < report.tooLate) {
      // The list was cut short, and only shorter ones can tell whose messages were due.
      const half = keys.length >> 1;
      return [...(await post(keys.slice(0, half))), ...(await post(keys.slice(half)))];
    }
    const lateKeys = new Set(late.map((change) => change.key));
    return keys.map((key) => !lateKeys.has(key));
  }
  return { name: `${path} keys ${encode({ tag })}`, retry, post };
}

/** Cancels or reschedules. An id has one match at most, so the report lists them all. */
export function changesById(
  http: Transport,
  path: string,
  outcome: "cancelled" | "rescheduled",
  options: object,
): Batching<ChangeReport> {
  // Encoded now, as the caller may change a Date before the request leaves.
  const encoded = encode(options);
  async function post(ids: string[]): Promise<ChangeReport[]> {
    const json = JSON.stringify({ ...JSON.parse(encoded), ids });
    const report = await http.post<ChangeReport>(path, "tooLate", json);
    const byId = new Map(report.messages.map((change) => [change.id, change]));
    return ids.map((id) => {
      const change = byId.get(id);
      return {
        [outcome]: Number(change?.outcome === outcome),
        tooLate: Number(change?.outcome === "too_late"),
        messages: change ? [change] : [],
      };
    });
  }
  return { name: `${path} ids ${encoded}`, retry: NO_RETRY, distinct: true, post };
}

export function acks(http: Transport, group: string, retry: RetryPolicy): Batching<Settled> {
  const path = `${group}/ack`;
  async function post(receipts: string[]): Promise<Settled[]> {
    const more = { retryForMs: retry.forMs };
    const stale = new Set((await http.post<Settled>(path, "stale", { receipts }, more)).stale);
    return receipts.map((it) =>
      stale.has(it) ? { done: 0, stale: [it] } : { done: 1, stale: [] },
    );
  }
  return { name: path, retry, distinct: true, post };
}
