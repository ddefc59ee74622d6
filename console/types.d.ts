// The replies of the HTTP API, as the console reads them.

type Role = "publish" | "consume" | "read" | "admin";

interface Counts {
  ready: number;
  leased: number;
  retrying: number;
  dead: number;
  lag_ms: number;
}

interface Topic {
  name: string;
  retention: string;
  dedup_window: string;
  scheduled: number;
  groups: Group[];
  moving?: string;
}

interface Group extends Counts {
  name: string;
  topic: string;
  start: string;
  tags: string[] | null;
  lease: string;
  max_attempts: number;
  backoff: string[];
  jitter: number;
  ordered: boolean;
  rate: number | null;
  tenant_concurrency: number | null;
  tenant_rate: number | null;
  timeout: string | null;
  webhook: Webhook | null;
  paused: boolean;
  pause_reason: string | null;
}

interface Webhook {
  url: string;
  secret?: string;
  timeout: string;
  concurrency: number;
  headers?: Record<string, string>;
}

interface TenantCounts {
  tenant: string | null;
  ready: number;
  leased: number;
}

interface Content {
  /** The body's JSON text, exactly as the server sent it: see `lib/json.js`. */
  body?: string;
  body_base64?: string;
  key?: string | null;
  tag?: string | null;
  tenant?: string;
  priority?: number;
  order_key?: string;
  headers?: Record<string, string>;
}

interface Stored extends Content {
  id: string;
  topic: string;
  created_at: string;
  due_at: string;
  expires_after?: string;
}

interface Message extends Stored {
  state: string;
  groups?: Trace[];
  history?: HistoryEvent[];
}

interface HistoryEvent {
  at: string;
  event: string;
  by?: string;
  group?: string;
  attempt?: number;
  error?: string;
}

interface Trace {
  name: string;
  state: string;
  outcome: string | null;
  attempt: number | null;
  error: string | null;
}

interface DeadLetter extends Stored {
  reason: string;
  attempt: number;
  error: string | null;
  died_at: string;
}

interface DeadSummary {
  count: number;
  died_by: string;
  errors: { error: string | null; reason: string; count: number }[];
}

interface Schedule {
  name: string;
  topic: string;
  cron: string | null;
  cron_dialect: string | null;
  time_zone: string | null;
  every: string | null;
  message: Content;
  start_at: string | null;
  end_at: string | null;
  count: number | null;
  missed: string;
  overlap: string;
  fired: number;
  upcoming: string[];
}

interface Readiness {
  version: string;
  store: string;
  durability: string;
  refusal?: string;
  data_loss?: { noticed_at: string; detail: string };
}

interface Bridge {
  name: string;
  kind: string;
  topic: string;
  intake: BridgeSide | null;
  target: BridgeSide | null;
}

interface BridgeSide {
  state: string;
  error: string | null;
  passed: number;
  failed: number;
}

interface NodeSet {
  nodes: SetNode[];
  journal_bytes?: number;
}

interface SetNode {
  url: string;
  role: string;
  lag_ms: number;
}

interface Activity {
  node: string;
  samples: Sample[];
}

interface Sample {
  from: string;
  published: number;
  cancelled: number;
  delivered: number;
  acked: number;
  nacked: number;
  lateness_p50_ms: number | null;
  lateness_p99_ms: number | null;
}
