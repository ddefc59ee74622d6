/** What calls take. The names are those of the HTTP API, in camel case. */

/** Milliseconds, or text such as `"1h 30m"`. */
export type Duration = number | string;

/** A Date, or RFC 3339 text. */
export type Time = Date | string;

/** At most one of `delay`, `delayLevel` and `dueAt`. */
export interface Due {
  /** Counted on the server's clock. */
  delay?: Duration;
  /** One of RocketMQ's levels, from 1 to 18. */
  delayLevel?: number;
  dueAt?: Time;
  /** An IANA name, for a `dueAt` that is text without an offset. */
  timeZone?: string;
}

export interface Labels {
  /** The business key, such as an order number. It need not be unique. */
  key?: string;
  /** A label that groups filter on. */
  tag?: string;
  /** Whose work this is. A group serves tenants in turn. */
  tenant?: string;
  /** From 0 to 9. Among due messages, a higher one goes first. */
  priority?: number;
  /** What an ordered group orders by, instead of the key. */
  orderKey?: string;
  headers?: Record<string, string>;
}

export interface SendOptions extends Due, Labels {
  /** Moves the due time later by a random part of it. */
  spread?: Duration;
  /** How long after its due time the message may still be delivered. */
  expiresAfter?: Duration;
  /** What happens when a scheduled message has the same key and tag. */
  ifExists?: "add" | "keep" | "replace";
  /** However often the message is replaced, it is due at most this long after the first send. */
  maxWait?: Duration;
  /** Makes a repeat store nothing. Without it, the client's own repeats are still safe. */
  dedupId?: string;
}

export interface Message extends SendOptions {
  /** Text, bytes, a `RawJson`, or any value that JSON can hold, bigints included. */
  body?: unknown;
}

/** Messages by keys or by ids, narrowed by a tag, or all that meet some conditions. */
export type Selection = (
  | { keys: string[]; tag?: string; ids?: never; where?: never }
  | { ids: string[]; tag?: string; keys?: never; where?: never }
  | { where: Where; tag?: never; keys?: never; ids?: never }
) & {
  /** Changes nothing. The report has the counts, and lists no message. */
  dryRun?: boolean;
};

/** Conditions that a message must all meet. */
export interface Where {
  keyPrefix?: string;
  tag?: string;
  tenant?: string;
  /** Inclusive. */
  from?: Time;
  /** Exclusive. */
  until?: Time;
}

export interface Shift {
  /**
   * Moves each message from its own due time, and may be negative. A repeat moves them again, so do
   * not retry one that may have been applied.
   */
  shift?: Duration;
}

export interface MessageFilter extends Where {
  key?: string;
  state?: "scheduled" | "due";
}

export interface ReceiveOptions {
  /** 1 by default, and at most 1,000. */
  max?: number;
  /** How long to wait for a first message: 20 seconds by default, and at most 60. */
  wait?: Duration;
  /** The group's by default. */
  lease?: Duration;
  signal?: AbortSignal;
}

export interface NackOptions {
  /** Kept with the message. */
  error?: string;
  /** Replaces the group's backoff. */
  delay?: Duration;
  /** Makes the message a dead letter at once. */
  dead?: boolean;
}

export interface DeadFilter {
  key?: string;
  tag?: string;
  reason?: "attempts" | "rejected" | "expired";
  tenant?: string;
  /** The whole text. An empty one finds the letters without any. */
  error?: string;
  /** The latest time of death. */
  diedBy?: Time;
}

/** Dead letters by ids, or all that pass a filter. */
export type DeadSelection = { ids: string[] } | ({ all: true } & DeadFilter);

export interface TopicSettings {
  retention?: Duration;
  dedupWindow?: Duration;
}

export interface GroupSettings {
  /** `"earliest"`, `"now"` or a time. It is used at creation only. */
  start?: Time;
  tags?: string[];
  lease?: Duration;
  maxAttempts?: number;
  /** The wait after each failure. Its last entry repeats. */
  backoff?: Duration[];
  jitter?: number;
  /** Hands out one unfinished message for each order key, or else key, at a time. */
  ordered?: boolean;
  /** Messages per second for the whole group. */
  rate?: number;
  /** The most leases that one tenant may have. */
  tenantConcurrency?: number;
  /** Messages per second for each tenant. */
  tenantRate?: number;
  /** The longest that one attempt may last, however often it is extended. */
  timeout?: Duration;
  webhook?: WebhookSettings;
}

export interface WebhookSettings {
  url: string;
  secret?: string;
  timeout?: Duration;
  concurrency?: number;
  /** Sent with every request. A reply shows their values as empty, which keeps them in a put. */
  headers?: Record<string, string>;
}

/** Either `cron` or `every`. */
export interface ScheduleSettings {
  cron?: string;
  cronDialect?: "unix" | "spring" | "quartz";
  timeZone?: string;
  every?: Duration;
  message?: Labels & { body?: unknown };
  startAt?: Time;
  endAt?: Time;
  /** Ends the schedule after this many messages. */
  count?: number;
  missed?: "once" | "all" | "skip";
  /** With `skip`, there is no tick while a group has not finished the one before. */
  overlap?: "allow" | "skip";
}

/** Changes only the settings that it names. `null` restores a default. */
export type Patch<Settings> = {
  [Name in keyof Settings]?:
    | (Name extends "webhook" | "message" | "headers"
        ? Patch<NonNullable<Settings[Name]>>
        : Settings[Name])
    | null;
};

/** Makes a change of settings fail with the code `stale` unless it holds. */
export interface Condition {
  /** The `etag` of an earlier reply, whose settings must not have changed. */
  ifMatch?: string;
  /** The topic, group or schedule must not exist. */
  ifAbsent?: boolean;
}
