import { setTimeout } from "node:timers/promises";
import { LaterqError } from "./errors.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;

/** For how long, and after which failures, a call is repeated. */
export interface RetryPolicy {
  forMs: number;
  mayPass(error: LaterqError): boolean;
}

export const NO_RETRY: RetryPolicy = { forMs: 0, mayPass: () => false };

/** Whether a call that has just failed can be repeated before its deadline. */
export function mayRepeat(policy: RetryPolicy, error: unknown, deadline: number): boolean {
  return (
    error instanceof LaterqError &&
    policy.mayPass(error) &&
    performance.now() + error.retryAfterMs < deadline
  );
}

export async function persist<T>(
  policy: RetryPolicy,
  call: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const deadline = performance.now() + policy.forMs;
  const backoff = new Backoff();
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (signal?.aborted || !mayRepeat(policy, error, deadline)) throw error;
      await sleep(Math.min(backoff.next(error), deadline - performance.now()), signal);
    }
  }
}

/** Pauses that double, and that differ between clients which failed together. */
export class Backoff {
  #lastMs = FIRST_PAUSE_MS / 2;

  next(error: unknown): number {
    this.#lastMs = Math.min(this.#lastMs * 2, LONGEST_PAUSE_MS);
    const askedMs = error instanceof LaterqError ? error.retryAfterMs : 0;
    return askedMs + this.#lastMs * (1 - Math.random() / 2);
  }
}

/** Ends early, and quietly, when the signal aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(Math.max(ms, 0), undefined, { signal }).catch(() => {});
}
