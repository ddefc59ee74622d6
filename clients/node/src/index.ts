export { Client, type ClientOptions } from "./client.js";
export { LaterqError } from "./errors.js";
export { RawJson } from "./json.js";
export type * from "./replies.js";
export type * from "./requests.js";
export { verifyWebhook, WebhookError, type WebhookMessage } from "./webhook.js";
export { type Handler, Reject, Snooze, type Worker, type WorkerOptions } from "./worker.js";
