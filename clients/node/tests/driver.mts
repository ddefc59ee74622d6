/** The Node end of the protocol in clients/scenarios/README.md. It uses the public API only. */

import { createInterface } from "node:readline";
import { Client, type Handler, LaterqError, RawJson, Reject, Snooze, type Worker } from "laterq";
import { collect } from "./support.mjs";

// biome-ignore lint/suspicious/noExplicitAny: each op has its own shape, which the scenarios check
type Json = any;

const clients = new Map<string, Client>();
const workers = new Map<number, Worker>();
const finishes = new Map<string, (finish: Json) => void>();

createInterface(process.stdin)
  .on("close", () => process.exit())
  .on("line", async (line) => {
    const command = JSON.parse(line);
    try {
      write({ id: command.id, ok: shown(await perform(command, line)) });
    } catch (error) {
      write({ id: command.id, error: shown(error) });
    }
  });

function perform(command: Json, line: string): unknown {
  const { topic, group, name } = command;
  const client = connect(command.client);
  if (command.op === "send_batch") return client.sendBatch(topic, command.request.map(native));
  const { ifMatch, ifAbsent, receipts, body, ...request } = native(command.request);
  const only = ifMatch ? { ifMatch } : { ifAbsent };
  const operations: Record<string, () => unknown> = {
    send: () => client.send(topic, withBigints(body, line), request),
    messages: () => collect(client.messages(topic, request)),
    message: () => client.message(topic, request.id),
    cancel: () => client.cancel(topic, request),
    cancel_key: () => client.cancelKey(topic, request.key, { tag: request.tag }),
    reschedule: () => client.reschedule(topic, request),
    put_topic: () => client.putTopic(topic, request, only),
    patch_topic: () => client.patchTopic(topic, request),
    topic: () => client.topic(topic),
    delete_topic: () => client.deleteTopic(topic, only),
    put_schedule: () => client.putSchedule(topic, name, request, only),
    patch_schedule: () => client.patchSchedule(topic, name, request),
    schedule: () => client.schedule(topic, name),
    delete_schedule: () => client.deleteSchedule(topic, name, only),
    put_group: () => client.putGroup(topic, group, request, only),
    patch_group: () => client.patchGroup(topic, group, request),
    group: () => client.group(topic, group),
    delete_group: () => client.deleteGroup(topic, group, only),
    pause: () => client.pause(topic, group),
    resume: () => client.resume(topic, group),
    seek: () => client.seek(topic, group, request.to),
    receive: () => client.receive(topic, group, request),
    ack: () => client.ack(topic, group, receipts),
    nack: () => client.nack(topic, group, receipts, request),
    snooze: () => client.snooze(topic, group, receipts, request.delay),
    extend: () => client.extend(topic, group, receipts, request.lease),
    dead_letters: () => collect(client.deadLetters(topic, group, request)),
    dead_summary: () => client.deadSummary(topic, group, request),
    tenants: () => client.tenants(topic, group, request),
    redrive: () => client.redrive(topic, group, request),
    discard: () => client.discard(topic, group, request),
    now: () => client.now(),
    advance_clock: () => client.advanceClock(request.advance),
    work: () => {
      const options = { concurrency: request.concurrency, leaseMs: request.lease };
      const worker = client.worker(topic, group, handler(command.id), options);
      workers.set(command.id, worker);
      return worker.run();
    },
    stop: () => void workers.get(request.worker)?.stop(),
    failure: () => workers.get(request.worker)?.failure,
    finish: () => finishes.get(request.receipt)?.(request),
  };
  const operation = operations[command.op];
  if (!operation) throw new Error(`unknown op ${command.op}`);
  return operation();
}

function handler(worker: number): Handler {
  return async (delivery) => {
    const finish = await new Promise<Json>((resolve) => {
      finishes.set(delivery.receipt, resolve);
      write({ id: worker, handling: shown(delivery) });
    });
    if (finish.outcome === "fail") throw new Error(finish.error);
    if (finish.outcome === "snooze") throw new Snooze(finish.delay);
    if (finish.outcome === "reject") throw new Reject(finish.error);
  };
}

function connect(options: Json): Client {
  const name = JSON.stringify(options);
  const { url, token, retryFor, timeout } = native(options);
  const client =
    clients.get(name) ?? new Client(url, { token, retryForMs: retryFor, timeoutMs: timeout });
  clients.set(name, client);
  return client;
}

/** The API's JSON as the arguments that a program would pass. */
function native(request: Json): Json {
  const ms = (value: Json) => (/^-?\d+ms$/.test(value) ? Number.parseInt(value, 10) : value);
  const entries = Object.entries<Json>(request).map(([name, value]) => {
    if (name === "body") return [name, value];
    if (name === "body_base64") return ["body", Buffer.from(value, "base64")];
    if (name === "body_json") return ["body", new RawJson(value)];
    if (name === "due_at" && !request.time_zone) return ["dueAt", new Date(value)];
    if (name === "died_by") return ["diedBy", new Date(value)];
    if (name === "from" || name === "until") return [name, new Date(value)];
    if (name === "message" || name === "where") return [name, native(value)];
    const camelCase = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    return [camelCase, Array.isArray(value) ? value.map(ms) : ms(value)];
  });
  return Object.fromEntries(entries);
}

/** `JSON.parse` has rounded any long integer among the body's fields, so the line is read again. */
function withBigints(body: Json, line: string): unknown {
  for (const [, name = "", digits = ""] of line.matchAll(/"(\w+)": (\d{16,})/g)) {
    body[name] = BigInt(digits);
  }
  return body;
}

/** A result in the shape of the API. */
function shown(result: Json): Json {
  if (result instanceof Error) {
    const { status, code } = result instanceof LaterqError ? result : ({} as Json);
    return { status, code, detail: result.message };
  }
  if (Array.isArray(result)) return result.map(shown);
  if (typeof result !== "object" || result === null || result instanceof Date) return result;
  const { body, bodyJson, headers, ...rest } = result;
  const fields = Object.entries(rest).map(([name, value]) => [
    name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    shown(value),
  ]);
  if (Buffer.isBuffer(body)) fields.push(["body_base64", body.toString("base64")]);
  else fields.push(result.tag === "raw" ? ["body_json", bodyJson] : ["body", body]);
  return { ...Object.fromEntries(fields), headers };
}

function write(reply: object): void {
  const json = JSON.stringify(reply, (_, it) => (typeof it === "bigint" ? `bigint ${it}` : it));
  process.stdout.write(`${json.replace(/"bigint (\d+)"/g, "$1")}\n`);
}
