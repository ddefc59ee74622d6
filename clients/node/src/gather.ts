import { hasStatus, LaterqError } from "./errors.js";
import { Backoff, mayRepeat, type RetryPolicy, sleep } from "./retry.js";

/** What a server takes in one array by default. */
export const MOST_ENTRIES = 1000;
const BATCH_BYTES = 1 << 20;

/** One kind of call. */
export interface Batching<Result> {
  /** Equal for calls that can share a request. */
  name: string;
  retry: RetryPolicy;
  /** Keeps equal entries apart, where the server would answer them as one. */
  distinct?: boolean;
  /** Gives one result for each entry. */
  post(entries: string[]): Promise<Result[]>;
}

interface Waiting {
  entry: string;
  /** When the last repeat may start. */
  deadline: number;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Lets concurrent calls share requests. Each kind of call has one request under way at a time. That
 * keeps their order, and lets a batch grow with the load without a timer.
 */
export class Gatherer {
  readonly #timeoutMs: number;
  /** By name. A kind has an entry for as long as its queue is being emptied. */
  readonly #kinds = new Map<string, { queue: Waiting[]; emptied: Promise<void> }>();

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  call<Result>(kind: Batching<Result>, entry: string): Promise<Result> {
    return new Promise((resolve, reject) => {
      const deadline = performance.now() + kind.retry.forMs;
      const waiting: Waiting = { entry, deadline, resolve, reject };
      const busy = this.#kinds.get(kind.name);
      if (busy) {
        busy.queue.push(waiting);
      } else {
        const queue = [waiting];
        this.#kinds.set(kind.name, { queue, emptied: this.#empty(kind, queue) });
      }
    });
  }

  /** Waits for the calls that are under way. */
  async flush(): Promise<void> {
    await Promise.all([...this.#kinds.values()].map((kind) => kind.emptied));
  }

  async #empty(kind: Batching<unknown>, queue: Waiting[]): Promise<void> {
    // The calls of this turn of the event loop get to join.
    await new Promise(setImmediate);
    while (queue.length > 0) {
      await this.#deliver(kind, takeBatch(queue, kind.distinct));
      await new Promise(setImmediate);
    }
    this.#kinds.delete(kind.name);
  }

  async #deliver(kind: Batching<unknown>, all: Waiting[]): Promise<void> {
    // Behind requests that each time out, a call would otherwise wait without bound.
    const isFresh = (waiting: Waiting) => performance.now() < waiting.deadline + this.#timeoutMs;
    let batch = keep(all, isFresh, () => new LaterqError("timed out behind earlier calls"));
    const backoff = new Backoff();
    while (batch.length > 0) {
      try {
        const results = await kind.post(batch.map((waiting) => waiting.entry));
        for (const [index, waiting] of batch.entries()) waiting.resolve(results[index]);
        return;
      } catch (error) {
        if (batch.length > 1 && hasStatus(error, 400, 413)) {
          // Nothing was changed, and the fault may be one entry's.
          await this.#deliver(kind, batch.splice(0, batch.length >> 1));
          return this.#deliver(kind, batch);
        }
        batch = keep(
          batch,
          (waiting) => mayRepeat(kind.retry, error, waiting.deadline),
          () => error,
        );
        if (batch[0])
          await sleep(Math.min(backoff.next(error), batch[0].deadline - performance.now()));
      }
    }
  }
}

function takeBatch(queue: Waiting[], distinct = false): Waiting[] {
  const seen = new Set<string>();
  let [count, bytes] = [0, 0];
  for (const { entry } of queue) {
    bytes += Buffer.byteLength(entry) + 1;
    if (count > 0 && (count === MOST_ENTRIES || bytes >= BATCH_BYTES || seen.has(entry))) break;
    if (distinct) seen.add(entry);
    count++;
  }
  return queue.splice(0, count);
}

/** Gives the calls that pass the test, and fails the others. */
function keep(
  batch: Waiting[],
  test: (waiting: Waiting) => boolean,
  error: () => unknown,
): Waiting[] {
  return batch.filter((waiting) => test(waiting) || waiting.reject(error()));
}
