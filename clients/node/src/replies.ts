/**
 * What the server answers. Durations stay text, which any call takes back. States, outcomes and
 * reasons are plain strings, as a later server may add to them.
 */

export interface Published {
  id: string;
  dueAt: Date;
  /** `created`, `replaced`, `kept` or `duplicate`. The last two have the earlier message's id. */
  outcome: string;
}

export interface Content<Body = unknown> {
  id: string;
  topic: string;
  /** As it was sent: a string, a Buffer, or parsed JSON with a bigint for each unsafe integer. */
  body: Body;
  /** The exact text of a JSON body that is not a string. */
  bodyJson?: string;
  key: string | null;
  tag: string | null;
  tenant?: string;
  priority?: number;
  orderKey?: string;
  headers: Record<string, string>;
  createdAt: Date;
  dueAt: Date;
  expiresAfter?: string;
}

/** A message under a lease. */
export interface Delivery<Body = unknown> extends Content<Body> {
  /** From 1. */
  attempt: number;
  receipt: string;
  leaseUntil: Date;
}

export interface StoredMessage extends Content {
  /** `scheduled`, `due` or `cancelled`. A cancelled message has no body. */
  state: string;
  /** Only a look-up by id has them. */
  groups?: GroupProgress[];
  /** Oldest first. Only a look-up by id has it. */
  history?: HistoryEntry[];
}

export interface HistoryEntry {
  at: Date;
  /** Such as `published`, `nacked` or `acked`. */
  event: string;
  /** The name of the token that did it. */
  by?: string;
  group?: string;
  attempt?: number;
  error?: string;
}

/** How far one group has come with a message. */
export interface GroupProgress {
  name: string;
  /** `waiting`, `leased`, `retrying`, `dead` or `done`. */
  state: string;
  attempt: number | null;
  error: string | null;
  /** Once it is done: `acked`, `discarded`, `filtered` or `skipped`. */
  outcome: string | null;
}

export interface DeadLetter extends Content {
  /** `attempts`, `rejected` or `expired`. */
  reason: string;
  attempt: number;
  error: string | null;
  diedAt: Date;
}

export interface DeadSummary {
  count: number;
  /** As a filter, it takes no letter that died after the count. */
  diedBy: Date;
  /** Whether `errors` lists them all, and not only the 100 most frequent. */
  complete: boolean;
  errors: { error: string | null; reason: string; count: number }[];
}

/** What happened to one message. */
export interface Change {
  id: string;
  key: string | null;
  tag: string | null;
  dueAt: Date;
  /** `cancelled`, `already_cancelled`, `rescheduled` or `too_late`. */
  outcome: string;
}

export interface ChangeReport {
  /** Counts the messages that were already due. */
  tooLate: number;
  /** The first 1,000 matches. */
  messages: Change[];
}

export interface CancelReport extends ChangeReport {
  cancelled: number;
}

export interface RescheduleReport extends ChangeReport {
  rescheduled: number;
}

export interface Settled {
  done: number;
  /** Receipts that changed nothing, because their delivery was over. */
  stale: string[];
}

/** Settings with the `etag` for `ifMatch`. */
export type Tagged<Settings> = Settings & { etag: string };

export interface Group {
  name: string;
  topic: string;
  start: string;
  tags: string[] | null;
  lease: string;
  maxAttempts: number;
  backoff: string[];
  jitter: number;
  ordered: boolean;
  rate: number | null;
  tenantConcurrency: number | null;
  tenantRate: number | null;
  timeout: string | null;
  /** It has the `secret` only when the server has just made that. */
  webhook: {
    url: string;
    secret?: string;
    timeout: string;
    concurrency: number;
    headers?: Record<string, string>;
  } | null;
  paused: boolean;
  /** Why the server itself paused the group. */
  pauseReason: string | null;
  /** Due and not handed out. */
  ready: number;
  leased: number;
  retrying: number;
  dead: number;
  /** The age of the oldest ready message. */
  lagMs: number;
}

/** One tenant's part in a group's counts. */
export interface Tenant {
  /** Null for the messages that have none. */
  tenant: string | null;
  ready: number;
  leased: number;
}

export interface RotatedSecret {
  /** It is shown only this once. */
  secret: string;
  oldSecretUntil: Date;
}

export interface Topic {
  name: string;
  retention: string;
  dedupWindow: string;
  /** Not yet due. */
  scheduled: number;
  groups: Group[];
  /** `leaving` or `arriving`, if `laterq move` has closed the topic. */
  moving?: string;
}

/** What falls due in one step of a forecast. */
export interface Bucket {
  from: Date;
  count: number;
}

export interface Schedule {
  name: string;
  topic: string;
  cron: string | null;
  cronDialect: string | null;
  timeZone: string | null;
  every: string | null;
  message: Partial<Omit<Content, "id" | "topic" | "createdAt" | "dueAt" | "expiresAfter">>;
  startAt: Date | null;
  endAt: Date | null;
  count: number | null;
  missed: string;
  overlap: string;
  /** Messages so far. */
  fired: number;
  upcoming: Date[];
}

export interface Readiness {
  /** `ready`, or `degraded` while there is a `refusal`. */
  status: string;
  version: string;
  store: string;
  durability: string;
  /** Why the server refuses new messages. Consumers go on. */
  refusal?: string;
}
