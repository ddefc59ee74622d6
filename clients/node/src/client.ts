import { types } from "node:util";
import { acks, changesById, keyCancels, Outgoing, publish, sends } from "./batches.js";
import { checkRange } from "./errors.js";
import { Gatherer } from "./gather.js";
import type {
  Bucket,
  CancelReport,
  ChangeReport,
  DeadLetter,
  DeadSummary,
  Delivery,
  Group,
  Published,
  Readiness,
  RescheduleReport,
  RotatedSecret,
  Schedule,
  Settled,
  StoredMessage,
  Tagged,
  Tenant,
  Topic,
} from "./replies.js";
import type {
  Condition,
  DeadFilter,
  DeadSelection,
  Due,
  Duration,
  GroupSettings,
  Message,
  MessageFilter,
  NackOptions,
  Patch,
  ReceiveOptions,
  ScheduleSettings,
  Selection,
  SendOptions,
  Shift,
  Time,
  TopicSettings,
} from "./requests.js";
import { NO_RETRY, persist, type RetryPolicy } from "./retry.js";
import { Transport } from "./transport.js";
import { groupPath, schedulePath, segment, topicPath } from "./wire.js";
import { type Handler, Worker, type WorkerOptions } from "./worker.js";

const DAY_MS = 86_400_000;
const LONGEST_WAIT_MS = 60_000;
/** For a call that goes through a whole backlog. */
const SCAN = { heldMs: DAY_MS };
/** An id as the server writes it. A report would not repeat another spelling. */
const PLAIN_ID = /^[a-z0-9._-]+$/;

export interface ClientOptions {
  /** Sent as a bearer token. */
  token?: string;
  /** Certificates in PEM that replace Node's own, as for a private authority. */
  ca?: string;
  /** Bounds one request, beyond the wait of a receive. The default is 60 seconds. */
  timeoutMs?: number;
  /** How long a send or a `cancelKey` is repeated. The default is 30 seconds, and 0 turns it off. */
  retryForMs?: number;
}

/** One server, or nodes that share a store. Make one and share it. */
export class Client {
  readonly #http: Transport;
  readonly #gatherer: Gatherer;
  readonly #retry: RetryPolicy;

  /** Takes one URL, or several with commas between them. It does not connect. */
  constructor(urls: string, options: ClientOptions = {}) {
    const { token, ca, timeoutMs = 60_000, retryForMs = 30_000 } = options;
    this.#http = new Transport(urls, checkRange("timeoutMs", timeoutMs, 1, DAY_MS), token, ca);
    this.#gatherer = new Gatherer(timeoutMs);
    const forMs = checkRange("retryForMs", retryForMs, 0, DAY_MS);
    this.#retry = { forMs, mayPass: (error) => error.retryable };
  }

  /** Lets gathered calls finish, and closes the idle connections. A later call opens new ones. */
  async close(): Promise<void> {
    await this.#gatherer.flush();
    this.#http.close();
  }

  /**
   * Publishes text, bytes or any JSON value, which is durable when this resolves. Concurrent sends
   * to a topic share requests and keep their order. Each is repeated if need be, and stored once.
   */
  async send(topic: string, body: unknown, options: SendOptions = {}): Promise<Published> {
    // Spreading a bare delay or time would drop it, and the message would be due at once.
    if (typeof options !== "object" || types.isDate(options)) {
      throw new TypeError('options: write them like { delay: "30m" } or { dueAt: date }');
    }
    const outgoing = new Outgoing({ ...options, body }, this.#retry);
    const kind = sends(this.#http, topicPath(topic), this.#retry);
    return outgoing.answer(await this.#gatherer.call(kind, outgoing.json));
  }

  /** Publishes up to 1,000 messages in one request. One invalid message refuses them all. */
  async sendBatch(topic: string, messages: readonly Message[]): Promise<Published[]> {
    const path = topicPath(topic);
    const batch = messages.map((message) => new Outgoing(message, this.#retry));
    if (batch.length === 0) return [];
    const entries = batch.map((outgoing) => outgoing.json);
    const replies = await persist(this.#retry, () =>
      publish(this.#http, path, entries, this.#retry),
    );
    return batch.map((outgoing, index) => outgoing.answer(replies[index] as Published));
  }

  /**
   * Cancels the scheduled messages with a key, and gives whether it came in time, which means that
   * none was already due. Concurrent calls share requests. As a repeat gives the same answer, a call
   * is repeated like a send.
   */
  async cancelKey(topic: string, key: string, options: { tag?: string } = {}): Promise<boolean> {
    if (typeof key !== "string") throw new TypeError("key: is not a string");
    const { tag, ...unknown } = options;
    if (Object.keys(unknown).length > 0) throw new TypeError("options: the only one is { tag }");
    const kind = keyCancels(this.#http, topicPath(topic), tag, this.#retry);
    return this.#gatherer.call(kind, key);
  }

  /** Cancels scheduled messages, and reports on each. Due ones stay, unless `force` is set. */
  async cancel(topic: string, selection: Selection & { force?: boolean }): Promise<CancelReport> {
    return this.#change(`${topicPath(topic)}/cancel`, "cancelled", selection);
  }

  /** Moves scheduled messages to another due time. */
  async reschedule(topic: string, change: Selection & Due & Shift): Promise<RescheduleReport> {
    return this.#change(`${topicPath(topic)}/reschedule`, "rescheduled", change);
  }

  /** Lists messages in due order. With a key, it lists cancelled ones too. */
  messages(topic: string, filter?: MessageFilter): AsyncIterable<StoredMessage> {
    return this.#http.pages(`${topicPath(topic)}/messages`, "messages", filter);
  }

  /** One message, with its history and how far each group has come with it. */
  async message(topic: string, id: string): Promise<StoredMessage> {
    return this.#http.get(`${topicPath(topic)}/messages/${segment("id", id)}`, "state");
  }

  /** A worker that runs the handler on the group's messages. It does nothing before `run`. */
  worker<Body = unknown>(
    topic: string,
    group: string,
    handler: Handler<Body>,
    options: WorkerOptions = {},
  ): Worker {
    return new Worker(this.#http, groupPath(topic, group), handler as Handler, options);
  }

  /** Leases messages as soon as any are due. Most programs use a worker instead. */
  async receive<Body = unknown>(
    topic: string,
    group: string,
    { signal, ...options }: ReceiveOptions = {},
  ): Promise<Delivery<Body>[]> {
    const path = `${groupPath(topic, group)}/receive`;
    const more = { signal, heldMs: LONGEST_WAIT_MS };
    const reply = await this.#http.post<{ messages: Delivery<Body>[] }>(
      path,
      "messages",
      options,
      more,
    );
    return reply.messages;
  }

  /** Finishes deliveries for this group. Concurrent calls with one receipt each share requests. */
  async ack(topic: string, group: string, receipts: string[]): Promise<Settled> {
    if (!isOneText(receipts)) return this.#settle(topic, group, "ack", { receipts });
    return this.#gatherer.call(acks(this.#http, groupPath(topic, group), NO_RETRY), receipts[0]);
  }

  /** Fails deliveries. They are retried, or become dead letters after the last attempt. */
  nack(topic: string, group: string, receipts: string[], options?: NackOptions): Promise<Settled> {
    return this.#settle(topic, group, "nack", { ...options, receipts });
  }

  /** Hands deliveries back until after the delay, and spends no attempt. */
  snooze(topic: string, group: string, receipts: string[], delay: Duration): Promise<Settled> {
    return this.#settle(topic, group, "snooze", { receipts, delay });
  }

  /** Makes leases last for this long from now. The receipts stay good. */
  extend(topic: string, group: string, receipts: string[], lease?: Duration): Promise<Settled> {
    return this.#settle(topic, group, "extend", { receipts, lease });
  }

  /** Lists the messages that the group gave up on. */
  deadLetters(topic: string, group: string, filter?: DeadFilter): AsyncIterable<DeadLetter> {
    return this.#http.pages(`${groupPath(topic, group)}/dead`, "messages", filter);
  }

  /** Counts the group's dead letters by their error. */
  async deadSummary(topic: string, group: string, filter?: DeadFilter): Promise<DeadSummary> {
    return this.#http.get(`${groupPath(topic, group)}/dead-summary`, "errors", filter, SCAN);
  }

  /** Starts dead letters again at attempt 1, and counts them. */
  async redrive(
    topic: string,
    group: string,
    selection: DeadSelection & { spread?: Duration },
  ): Promise<number> {
    return this.#resolve(`${groupPath(topic, group)}/redrive`, selection);
  }

  /** Removes dead letters, and counts them. */
  async discard(topic: string, group: string, selection: DeadSelection): Promise<number> {
    return this.#resolve(`${groupPath(topic, group)}/discard`, selection);
  }

  /** A group's settings and counts. */
  async group(topic: string, group: string): Promise<Tagged<Group>> {
    return this.#http.get(groupPath(topic, group), "name");
  }

  /** Creates a group, or replaces all its settings. */
  async putGroup(
    topic: string,
    group: string,
    settings: GroupSettings = {},
    only?: Condition,
  ): Promise<Tagged<Group>> {
    return this.#write("PUT", groupPath(topic, group), only, settings);
  }

  /** Changes some settings of a group. */
  async patchGroup(
    topic: string,
    group: string,
    patch: Patch<GroupSettings>,
    only?: Condition,
  ): Promise<Tagged<Group>> {
    return this.#write("PATCH", groupPath(topic, group), only, patch);
  }

  /** Removes a group with its progress and dead letters. Only `putGroup` brings it back. */
  async deleteGroup(topic: string, group: string, only?: Condition): Promise<void> {
    return this.#write("DELETE", groupPath(topic, group), only);
  }

  /** Stops handing out a group's messages. */
  async pause(topic: string, group: string): Promise<Group> {
    return this.#http.post(`${groupPath(topic, group)}/pause`, "name", {});
  }

  /** Ends a pause. */
  async resume(topic: string, group: string): Promise<Group> {
    return this.#http.post(`${groupPath(topic, group)}/resume`, "name", {});
  }

  /** Moves a group to `"earliest"`, `"now"` or a time. Its leases and retries are dropped. */
  async seek(topic: string, group: string, to: Time): Promise<Group> {
    return this.#http.post(`${groupPath(topic, group)}/seek`, "name", { to });
  }

  /** The group's tenants, those with the most ready messages first: 100 of them by default. */
  async tenants(topic: string, group: string, options?: { limit?: number }): Promise<Tenant[]> {
    const path = `${groupPath(topic, group)}/tenants`;
    return (await this.#http.get<{ tenants: Tenant[] }>(path, "tenants", options, SCAN)).tenants;
  }

  /** Gives the webhook a new secret. For the overlap (24 hours), the old one signs too. */
  async rotateSecret(topic: string, group: string, overlap?: Duration): Promise<RotatedSecret> {
    return this.#http.post(`${groupPath(topic, group)}/rotate-secret`, "secret", { overlap });
  }

  /** Lists the topics by name. */
  topics(): AsyncIterable<Topic> {
    return this.#http.pages("v1/topics", "topics");
  }

  /** A topic's settings and counts. */
  async topic(topic: string): Promise<Tagged<Topic>> {
    return this.#http.get(topicPath(topic), "name");
  }

  /** Creates a topic, or replaces all its settings. */
  async putTopic(
    topic: string,
    settings: TopicSettings = {},
    only?: Condition,
  ): Promise<Tagged<Topic>> {
    return this.#write("PUT", topicPath(topic), only, settings);
  }

  /** Changes some settings of a topic. */
  async patchTopic(
    topic: string,
    patch: Patch<TopicSettings>,
    only?: Condition,
  ): Promise<Tagged<Topic>> {
    return this.#write("PATCH", topicPath(topic), only, patch);
  }

  /** Removes a topic with its messages, groups and schedules. */
  async deleteTopic(topic: string, only?: Condition): Promise<void> {
    return this.#write("DELETE", topicPath(topic), only);
  }

  /** Counts what falls due in each `step` (1 hour) of the coming `span` (24 hours). */
  async forecast(topic: string, range?: { span?: Duration; step?: Duration }): Promise<Bucket[]> {
    const path = `${topicPath(topic)}/forecast`;
    return (await this.#http.get<{ buckets: Bucket[] }>(path, "buckets", range)).buckets;
  }

  /** Lists a topic's schedules by name. */
  schedules(topic: string): AsyncIterable<Schedule> {
    return this.#http.pages(`${topicPath(topic)}/schedules`, "schedules");
  }

  /** A schedule's settings and its next ticks. */
  async schedule(topic: string, name: string): Promise<Tagged<Schedule>> {
    return this.#http.get(schedulePath(topic, name), "name");
  }

  /** Creates or replaces a schedule. Repeating the same call changes nothing. */
  async putSchedule(
    topic: string,
    name: string,
    settings: ScheduleSettings,
    only?: Condition,
  ): Promise<Tagged<Schedule>> {
    return this.#write("PUT", schedulePath(topic, name), only, settings);
  }

  /** Changes some settings of a schedule. */
  async patchSchedule(
    topic: string,
    name: string,
    patch: Patch<ScheduleSettings>,
    only?: Condition,
  ): Promise<Tagged<Schedule>> {
    return this.#write("PATCH", schedulePath(topic, name), only, patch);
  }

  /** Removes a schedule. What it has published stays. */
  async deleteSchedule(topic: string, name: string, only?: Condition): Promise<void> {
    return this.#write("DELETE", schedulePath(topic, name), only);
  }

  /** Succeeds if the server can serve. */
  ready(): Promise<Readiness> {
    return this.#http.get("readyz", "store");
  }

  /** The server's time. */
  async now(): Promise<Date> {
    return (await this.#http.get<{ now: Date }>("v1/clock", "now")).now;
  }

  /** Moves the clock of a server started with `--test-clock`, and gives its new time. */
  async advanceClock(by: Duration): Promise<Date> {
    return (await this.#http.post<{ now: Date }>("v1/clock", "now", { advance: by })).now;
  }

  /** Sets the clock of a server started with `--test-clock`, and gives its new time. */
  async setClock(to: Time): Promise<Date> {
    return (await this.#http.post<{ now: Date }>("v1/clock", "now", { set: to })).now;
  }

  async #change<Report extends ChangeReport>(
    path: string,
    outcome: "cancelled" | "rescheduled",
    request: Selection & Shift,
  ): Promise<Report> {
    const { ids, ...options } = request;
    for (const [name, value] of Object.entries(request.where ?? {})) {
      // The server would take it as absent, and so change more messages.
      if (value === undefined || value === null) {
        throw new TypeError(`where: ${name} is ${value}; give a value, or leave it out`);
      }
    }
    // A shared report is split by the messages that it lists. Keys can match more than that, and a
    // dry run lists none. A shift cannot be repeated, so it shares no other call's fate.
    const isAlone = request.dryRun || request.shift !== undefined;
    if (isAlone || !isOneText(ids) || !PLAIN_ID.test(ids[0])) {
      return this.#http.post(path, "tooLate", request, request.where && SCAN);
    }
    const kind = changesById(this.#http, path, outcome, options);
    return (await this.#gatherer.call(kind, ids[0])) as Report;
  }

  async #resolve(path: string, selection: DeadSelection): Promise<number> {
    const more = "all" in selection ? SCAN : {};
    return (await this.#http.post<Settled>(path, "done", selection, more)).done;
  }

  async #settle(topic: string, group: string, action: string, request: object): Promise<Settled> {
    return this.#http.post(`${groupPath(topic, group)}/${action}`, "stale", request);
  }

  #write<T>(method: string, path: string, only: Condition = {}, body?: object): Promise<T> {
    const headers: Record<string, string> = only.ifAbsent ? { "if-none-match": "*" } : {};
    if ("ifMatch" in only) {
      if (!only.ifMatch)
        throw new TypeError("ifMatch: give the etag of a reply; an entry of a list has none");
      headers["if-match"] = only.ifMatch;
    }
    return this.#http.call({ method, path, body, headers, expect: body && "name" });
  }
}

function isOneText(list: unknown): list is [string] {
  return Array.isArray(list) && list.length === 1 && typeof list[0] === "string";
}
