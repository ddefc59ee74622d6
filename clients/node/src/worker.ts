import { setMaxListeners } from "node:events";
import { inspect, types } from "node:util";
import { acks } from "./batches.js";
import { checkRange, hasStatus, LaterqError } from "./errors.js";
import { Gatherer, MOST_ENTRIES } from "./gather.js";
import type { Delivery, Settled } from "./replies.js";
import type { Duration } from "./requests.js";
import { Backoff, persist, sleep } from "./retry.js";
import type { Transport } from "./transport.js";

const POLL_WAIT_MS = 20_000;
/** Closing a poll whose answer is on its way would cost those messages a lease and an attempt. */
const LAST_POLL_MS = 500;
/** A server that is shutting down answers every poll at once, and empty. */
const SHORTEST_EMPTY_POLL_MS = 200;
/** Well within the 32 KiB that the server keeps. */
const ERROR_CHARS = 4000;

/**
 * Returning acks the message, and throwing nacks it. Delivery is at least once, so make a handler
 * safe to repeat. The signal aborts if the worker learns that the lease is lost, not for a drain.
 */
export type Handler<Body = unknown> = (delivery: Delivery<Body>, signal: AbortSignal) => unknown;

export interface WorkerOptions {
  /** How many messages the worker holds at most. The default is 10. */
  concurrency?: number;
  /** How soon a message is retried after a crash. The default is 30 seconds. */
  leaseMs?: number;
  /** Is told of failures. The default writes to `console.warn`. */
  log?: (message: string, error?: unknown) => void;
}

/** Thrown by a handler: the message comes back after the delay, and no attempt is spent. */
export class Snooze extends Error {
  override name = "Snooze";
  readonly delay: Duration;

  constructor(delay: Duration) {
    super(`snoozed for ${delay}`);
    this.delay = delay;
  }
}

/** Thrown by a handler: the message becomes a dead letter at once, with this text. */
export class Reject extends Error {
  override name = "Reject";
}

/** Receives a group's messages, runs a handler on each, and keeps their leases alive. */
export class Worker {
  readonly #http: Transport;
  readonly #path: string;
  readonly #handler: Handler;
  readonly #concurrency: number;
  readonly #leaseMs: number;
  readonly #log: NonNullable<WorkerOptions["log"]>;
  readonly #acks: Gatherer;
  readonly #stopping = new AbortController();
  /** By receipt: each message that is not yet settled. */
  readonly #held = new Map<string, AbortController>();
  /** Called when `#held` has shrunk, and at a stop. */
  #wake = () => {};
  #running: Promise<void> | undefined;
  #failure: LaterqError | undefined;

  /** @internal */
  constructor(http: Transport, path: string, handler: Handler, options: WorkerOptions) {
    // Calling a generator function runs none of it, and the message would be acked unhandled.
    if (typeof handler !== "function" || types.isGeneratorFunction(handler)) {
      throw new TypeError("handler: give a plain or an async function");
    }
    this.#http = http;
    this.#path = path;
    this.#handler = handler;
    this.#concurrency = checkRange("concurrency", options.concurrency ?? 10, 1, 1_000_000);
    this.#leaseMs = checkRange("leaseMs", options.leaseMs ?? 30_000, 1, 12 * 3_600_000);
    this.#log = options.log ?? ((...parts) => console.warn("laterq:", ...parts));
    this.#acks = new Gatherer(http.timeoutMs);
  }

  /** Why the last receive failed. It is undefined while the worker can work. */
  get failure(): LaterqError | undefined {
    return this.#failure;
  }

  /**
   * Works until `stop`, and then until the running handlers have ended and are settled. It rejects
   * with a refusal of its first request, such as of the token, and outlasts every later failure.
   */
  async run(): Promise<void> {
    if (this.#running) throw new Error("a worker runs once; make another");
    this.#running = this.#work();
    await this.#running;
  }

  /** Stops receiving, and resolves when the worker has drained. A handler must not wait for it. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#wake();
    await this.#running?.catch(() => {});
  }

  async #work(): Promise<void> {
    const [polling, drained] = [new AbortController(), new AbortController()];
    setMaxListeners(0, drained.signal);
    this.#stopping.signal.addEventListener("abort", () => {
      setTimeout(() => polling.abort(), LAST_POLL_MS).unref();
    });
    const extending = setInterval(() => this.#extend(drained.signal), this.#leaseMs / 3);
    try {
      await this.#receive(polling.signal);
      while (this.#held.size > 0) await this.#change();
    } finally {
      clearInterval(extending);
      drained.abort();
    }
  }

  async #receive(signal: AbortSignal): Promise<void> {
    const stopping = this.#stopping.signal;
    let backoff = new Backoff();
    let isFirst = true;
    while (!stopping.aborted) {
      const max = Math.min(this.#concurrency - this.#held.size, MOST_ENTRIES);
      if (max <= 0) {
        await this.#change();
        continue;
      }
      // A poll that does not wait shows at once whether the worker can work.
      const wait = isFirst || this.#failure ? 0 : POLL_WAIT_MS;
      const started = performance.now();
      try {
        const { messages } = await this.#http.post<{ messages: Delivery[] }>(
          `${this.#path}/receive`,
          "messages",
          { max, wait, lease: this.#leaseMs },
          // With a retry time, a long poll on a node that hangs is given up soon after its wait.
          { heldMs: wait, retryForMs: wait, signal },
        );
        for (const delivery of messages) void this.#process(delivery);
        this.#failure = undefined;
        backoff = new Backoff();
        if (messages.length === 0 && wait > 0) {
          await sleep(started + SHORTEST_EMPTY_POLL_MS - performance.now(), stopping);
        }
      } catch (cause) {
        if (signal.aborted) return;
        const error =
          cause instanceof LaterqError ? cause : new LaterqError(describe(cause), { cause });
        const isNews = error.message !== this.#failure?.message;
        this.#failure = error;
        if (isFirst && isRefusal(error)) throw error;
        if (isNews) this.#report(`cannot receive, and goes on trying: ${error.message}`);
        await sleep(backoff.next(error), stopping);
      }
      isFirst = false;
    }
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  async #process(delivery: Delivery): Promise<void> {
    const { id, receipt } = delivery;
    const lease = new AbortController();
    this.#held.set(receipt, lease);
    try {
      const handle = async () => this.#handler(delivery, lease.signal);
      const { stale } = await handle().then(
        () =>
          this.#acks.call(acks(this.#http, this.#path, { forMs: this.#leaseMs, mayPass }), receipt),
        (thrown) => this.#handBack(id, receipt, thrown),
      );
      if (stale.length > 0) this.#report(`settled ${id} after its delivery was over`);
    } catch (error) {
      this.#report(`cannot settle ${id}, whose lease will run out:`, error);
    } finally {
      this.#held.delete(receipt);
      this.#wake();
    }
  }

  async #handBack(id: string, receipt: string, thrown: unknown): Promise<Settled> {
    const receipts = [receipt];
    if (thrown instanceof Snooze) {
      return this.#persist("snooze", { receipts, delay: thrown.delay }).catch((error) => {
        if (error instanceof LaterqError && !hasStatus(error, 400)) throw error;
        // The refusal of a bad delay is best seen on the message.
        return this.#handBack(id, receipt, error);
      });
    }
    this.#report(`has a handler that failed on ${id}:`, thrown);
    const error = describe(thrown).slice(0, ERROR_CHARS).toWellFormed();
    return this.#persist("nack", { receipts, error, dead: thrown instanceof Reject });
  }

  /** It waits for no call, so that one on a dead connection holds up no later one. */
  #extend(signal: AbortSignal): void {
    for (const held = [...this.#held.keys()]; held.length > 0; ) {
      const request = { receipts: held.splice(0, MOST_ENTRIES), lease: this.#leaseMs };
      this.#persist("extend", request, this.#leaseMs / 3, signal)
        .then(({ stale }) => {
          for (const receipt of stale)
            this.#held.get(receipt)?.abort(new Error("the lease is lost"));
        })
        .catch((error) => signal.aborted || this.#report("cannot extend its leases:", error));
    }
  }

  #persist(
    action: string,
    request: object,
    forMs = this.#leaseMs,
    signal?: AbortSignal,
  ): Promise<Settled> {
    const more = { retryForMs: forMs, signal };
    const call = () => this.#http.post<Settled>(`${this.#path}/${action}`, "stale", request, more);
    return persist({ forMs, mayPass }, call, signal);
  }

  #report(what: string, ...error: [unknown?]): void {
    try {
      this.#log(`the worker of ${this.#path} ${what}`, ...error);
    } catch {
      // A logger that cannot show what a handler threw must not end the worker.
    }
  }
}

/** Only laterq's own word counts: a proxy may answer 404 while the server behind it restarts. */
function isRefusal({ status, code, retryable }: LaterqError): boolean {
  if (status === undefined) return !retryable;
  return code !== undefined && status < 500 && status !== 409 && status !== 429;
}

/** Whether a call on receipts may yet succeed, as when a token is refused for a moment. */
function mayPass(error: LaterqError): boolean {
  return error.code === undefined || !hasStatus(error, 400, 404, 413);
}

function describe(thrown: unknown): string {
  try {
    if (thrown instanceof Reject) return thrown.message;
    return typeof thrown === "string" || types.isNativeError(thrown)
      ? String(thrown)
      : inspect(thrown);
  } catch {
    return "(its text cannot be shown)";
  }
}
