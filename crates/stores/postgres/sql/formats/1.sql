-- The tables. Times are milliseconds since 1970, or microseconds where a name ends in _us.
-- Users' text is bytea, as text cannot hold a NUL.
--
-- A row that changes with every batch has a `version` in its primary key and is read newest first.
-- An open transaction keeps its old versions from being vacuumed, but no read steps over them.
-- For the same reason, scans start from stored lower bounds (the columns that end in _from).

CREATE TABLE laterq.format (version integer PRIMARY KEY);

CREATE TABLE laterq.clock (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    is_test boolean NOT NULL,
    offset_us bigint NOT NULL DEFAULT 0
);

-- Ids, revisions and the order of arrivals. It must not be cached: sessions compare its values.
CREATE SEQUENCE laterq.serials;

-- Counts changes of settings, for nodes that cannot LISTEN.
CREATE SEQUENCE laterq.signals;
SELECT nextval('laterq.signals');

CREATE TABLE laterq.topics (
    id bigint PRIMARY KEY DEFAULT nextval('laterq.serials'),
    name text COLLATE "C" UNIQUE, -- NULL once deleted, until upkeep has removed its data
    retention_ms bigint NOT NULL DEFAULT 86400000,
    dedup_window_ms bigint NOT NULL DEFAULT 3600000
);

-- A message's position in its topic's timeline is (joined_at, seq). All up to (watermark, frontier)
-- are due and committed, and nothing is ever put among them.
CREATE TABLE laterq.lines (
    topic_id bigint,
    version bigint DEFAULT 0,
    watermark bigint NOT NULL DEFAULT 0,
    frontier bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (topic_id, version)
);

CREATE TABLE laterq.messages (
    id bigint PRIMARY KEY,
    topic_id bigint NOT NULL,
    joined_at bigint NOT NULL,
    seq bigint NOT NULL,
    created_at bigint NOT NULL,
    due_at bigint NOT NULL,
    expires_after_ms bigint,
    cancelled_at bigint,
    key bytea,
    tag bytea,
    content bytea -- NULL once removed, if an application's lock kept the row in the table
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);

-- A key may be longer than an index entry.
CREATE FUNCTION laterq.key_hash(p_topic_id bigint, p_key bytea) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.hashtextextended(pg_catalog.encode(p_key, 'escape') COLLATE "C", p_topic_id)
$$;

CREATE INDEX messages_line ON laterq.messages (topic_id, joined_at, seq) WHERE cancelled_at IS NULL;
CREATE INDEX messages_key ON laterq.messages (laterq.key_hash(topic_id, key), joined_at)
    WHERE key IS NOT NULL;
CREATE INDEX messages_cancelled ON laterq.messages (topic_id, cancelled_at)
    WHERE cancelled_at IS NOT NULL;

CREATE TABLE laterq.first_answers (
    topic_id bigint,
    created_at bigint NOT NULL,
    due_at bigint NOT NULL,
    digest bytea PRIMARY KEY, -- of the topic, key, tag and dedup_id
    id text NOT NULL
);
CREATE INDEX first_answers_age ON laterq.first_answers (topic_id, created_at);

CREATE TABLE laterq.groups (
    id bigint NOT NULL UNIQUE,
    topic_id bigint,
    name text COLLATE "C",
    is_deleted boolean NOT NULL,
    is_paused boolean NOT NULL,
    start text NOT NULL, -- JSON, as first given
    settings text NOT NULL, -- JSON; the columns below repeat what the routines need of it
    tags bytea[],
    lease_ms bigint NOT NULL,
    max_attempts bigint NOT NULL,
    backoff_ms bigint[] NOT NULL,
    jitter double precision NOT NULL,
    is_ordered boolean NOT NULL,
    rate double precision,
    PRIMARY KEY (topic_id, name)
);

CREATE TABLE laterq.cursors (
    group_id bigint,
    version bigint DEFAULT 0,
    joined_at bigint NOT NULL DEFAULT 0, -- with seq, the last position that it has advanced over
    seq bigint NOT NULL DEFAULT 0,
    passed bigint, -- how many of ledgers.due lie behind it; NULL until counted
    replay_to bigint NOT NULL DEFAULT -1, -- up to this joined_at, a delivery may lie ahead of it
    latest bigint NOT NULL DEFAULT 0, -- the latest time since the clock was last put back
    leases_from bigint, -- NULL if there are none
    repeats_from bigint,
    leased_at_most bigint NOT NULL DEFAULT 0,
    repeats bigint NOT NULL DEFAULT 0,
    ripe bigint NOT NULL DEFAULT 0, -- the repeats whose time is at most ripe_to
    ripe_to bigint NOT NULL DEFAULT 0,
    behind bigint NOT NULL DEFAULT 0,
    dead bigint NOT NULL DEFAULT 0,
    tokens double precision NOT NULL DEFAULT 1,
    filled_us bigint NOT NULL,
    PRIMARY KEY (group_id, version)
);

-- `behind` is parked until its key is free. `done` is a dead letter finished ahead of a replay.
CREATE TYPE laterq.stage AS ENUM ('leased', 'repeat', 'behind', 'dead', 'done');

-- The messages that a group has taken up and not finished.
CREATE TABLE laterq.deliveries (
    group_id bigint,
    joined_at bigint,
    seq bigint,
    message_id bigint NOT NULL,
    at bigint NOT NULL, -- when the lease ends, the repeat is ready or the letter died
    since bigint NOT NULL,
    token bigint, -- of the receipt that is good
    stage laterq.stage NOT NULL,
    attempt integer NOT NULL,
    next_attempt integer NOT NULL,
    is_plain boolean NOT NULL, -- an untouched first lease that holds no key
    can_expire boolean NOT NULL,
    reason text,
    key_digest bytea, -- of the key that it holds or waits for
    error bytea,
    PRIMARY KEY (group_id, joined_at, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX deliveries_leased ON laterq.deliveries (group_id, at) WHERE stage = 'leased';
CREATE INDEX deliveries_repeat ON laterq.deliveries (group_id, at, joined_at, seq)
    WHERE stage = 'repeat';
CREATE INDEX deliveries_dead ON laterq.deliveries (group_id, joined_at, seq) WHERE stage = 'dead';
CREATE INDEX deliveries_key ON laterq.deliveries (key_digest, joined_at, seq)
    WHERE key_digest IS NOT NULL;

-- A topic's counts, and how far its upkeep has come.
CREATE TABLE laterq.ledgers (
    topic_id bigint,
    version bigint DEFAULT 0,
    counted_at bigint NOT NULL DEFAULT 0, -- with counted_seq, the last position counted as due
    counted_seq bigint NOT NULL DEFAULT 0,
    due bigint NOT NULL DEFAULT 0,
    swept_at bigint NOT NULL DEFAULT 0, -- with swept_seq, the last position past its retention
    swept_seq bigint NOT NULL DEFAULT 0,
    swept bigint NOT NULL DEFAULT 0,
    scheduled bigint NOT NULL DEFAULT 0, -- the sum of its minutes
    folded_to bigint NOT NULL DEFAULT 0, -- the serial of the last tally in its minutes
    folded_at bigint NOT NULL DEFAULT 0,
    records_from bigint NOT NULL DEFAULT 0,
    answers_from bigint NOT NULL DEFAULT 0,
    finishes_from bigint NOT NULL DEFAULT 0,
    rewound_at bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (topic_id, version)
);

-- Scheduled messages by the minute they fall due in, and the changes not yet added to that.
CREATE TABLE laterq.minutes (
    topic_id bigint,
    minute bigint,
    count bigint NOT NULL,
    PRIMARY KEY (topic_id, minute)
) WITH (fillfactor = 50);

CREATE TABLE laterq.tallies (
    topic_id bigint,
    serial bigint DEFAULT nextval('laterq.serials'),
    weight bigint NOT NULL, -- of each entry in minutes
    entries integer NOT NULL,
    minutes bigint[] NOT NULL,
    PRIMARY KEY (topic_id, serial)
);
ALTER TABLE laterq.tallies ALTER minutes SET STORAGE EXTERNAL;

-- At this time every cursor had reached this position, with no plain lease behind it.
CREATE TABLE laterq.marks (
    topic_id bigint,
    joined_at bigint,
    seq bigint,
    at bigint NOT NULL,
    PRIMARY KEY (topic_id, joined_at, seq)
);

-- When a group finished a delivery that was not plain, which may be after its mark.
CREATE TABLE laterq.finishes (
    message_id bigint,
    serial bigint DEFAULT nextval('laterq.serials'),
    topic_id bigint NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (message_id, serial)
);
CREATE INDEX finishes_age ON laterq.finishes (topic_id, at);

CREATE TABLE laterq.schedules (
    topic_id bigint,
    name text COLLATE "C",
    revision bigint NOT NULL,
    next_at bigint,
    valid_from bigint NOT NULL,
    state bytea NOT NULL,
    PRIMARY KEY (topic_id, name)
);
CREATE INDEX schedules_next ON laterq.schedules (next_at);
CREATE INDEX schedules_valid ON laterq.schedules (valid_from);

CREATE TYPE laterq.draft AS (
    id bigint,
    created_at bigint,
    due_at bigint,
    expires_after_ms bigint,
    key bytea,
    tag bytea,
    content bytea,
    if_exists text, -- NULL for add
    dedup_id bytea
);

-- A row of a list. One without an id only says where the list goes on.
CREATE TYPE laterq.entry AS (
    place bigint[], id text, created_at bigint, due_at bigint, expires_after_ms bigint,
    key bytea, tag bytea, content bytea, state text, attempt integer, error bytea, died_at bigint
);

CREATE TYPE laterq.answer AS (id text, due_at bigint, outcome text);

CREATE TYPE laterq.handout AS (
    joined_at bigint, seq bigint, attempt integer, id text, created_at bigint, due_at bigint,
    expires_after_ms bigint, key bytea, tag bytea, content bytea
);

-- A receive in the making. `lease` has what its new deliveries have in common.
CREATE TYPE laterq.batch AS (
    g laterq.cursors, lease laterq.deliveries, room bigint, bytes_left bigint,
    handouts laterq.handout[]
);

-- What applications publish and cancel in their own transactions, until a node applies it.
CREATE TABLE laterq.inbox (
    id bigint PRIMARY KEY,
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    key_hash bigint,
    topic text COLLATE "C" NOT NULL,
    draft laterq.draft,
    cancels bigint[]
) WITH (vacuum_truncate = false);
CREATE INDEX inbox_arrival ON laterq.inbox (xid, id);
CREATE INDEX inbox_key ON laterq.inbox (key_hash) WHERE key_hash IS NOT NULL;

-- Every transaction that this snapshot sees has had its inbox rows applied.
CREATE TABLE laterq.inbox_marks (version bigint PRIMARY KEY, seen pg_snapshot NOT NULL);
INSERT INTO laterq.inbox_marks VALUES (0, '1:1:');
