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
  headers?: Record<string, string>;
}

export interface SendOptions extends Due, Labels {
  /** Moves the due time later by a random part of it. */
  spread?: Duration;
  /** How long after its due time the message may still be delivered. */
  expiresAfter?: Duration;
  /** What happens when a scheduled message has the same key and tag. */
  ifExists?: "add" | "keep" | "replace";
  /** Makes a repeat store nothing. Without it, the client's own repeats are still safe. */
  dedupId?: string;
}

export interface Message extends SendOptions {
  /** Text, bytes, a `RawJson`, or any value that JSON can hold, bigints included. */
  body?: unknown;
}

/** Messages by keys or by ids, narrowed by a tag. */
export type Selection = ({ keys: string[]; ids?: never } | { ids: string[]; keys?: never }) & {
  tag?: string;
};

export interface MessageFilter {
  key?: string;
  tag?: string;
  state?: "scheduled" | "due";
  /** Inclusive. */
  from?: Time;
  /** Exclusive. */
  until?: Time;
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
  /** Hands out one unfinished message for each key at a time. */
  ordered?: boolean;
  /** Messages per second for the whole group. */
  rate?: number;
  webhook?: { url: string; secret?: string; timeout?: Duration; concurrency?: number };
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
}

/** Changes only the settings that it names. `null` restores a default. */
export type Patch<Settings> = {
  [Name in keyof Settings]?:
    | (Name extends "webhook" | "message" ? Patch<NonNullable<Settings[Name]>> : Settings[Name])
    | null;
};

/** Makes a change of settings fail with the code `stale` unless it holds. */
export interface Condition {
  /** The `etag` of an earlier reply, whose settings must not have changed. */
  ifMatch?: string;
  /** The topic, group or schedule must not exist. */
  ifAbsent?: boolean;
}
