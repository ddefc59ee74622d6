-- What format 3 adds to the tables of format 1, which format 2 left as they were.

-- Running nodes lock these in any order. The inbox is first, as applications can hold it for long.
DO $$
BEGIN
    LOOP
        BEGIN
            LOCK laterq.inbox IN SHARE MODE;
            LOCK laterq.topics, laterq.schedules, laterq.ledgers, laterq.groups, laterq.cursors,
                laterq.deliveries, laterq.lines, laterq.messages, laterq.first_answers;
            RETURN;
        EXCEPTION WHEN deadlock_detected THEN
            CONTINUE;
        END;
    END LOOP;
END $$;

-- The release that has installed the routines, and a hash of their text.
CREATE TABLE laterq.routines (release integer[] PRIMARY KEY, hash text NOT NULL);

-- How many topics and schedules there are, for their quotas.
CREATE TABLE laterq.totals (name text PRIMARY KEY, count bigint NOT NULL);
INSERT INTO laterq.totals
VALUES ('topics', (SELECT count(name) FROM laterq.topics)),
    ('schedules', (SELECT count(*) FROM laterq.schedules));

-- A long error is stored once, for all the deliveries that one nack has failed.
CREATE TABLE laterq.errors (
    group_id bigint,
    id bigint,
    uses bigint NOT NULL,
    error bytea NOT NULL,
    PRIMARY KEY (group_id, id)
);
ALTER TABLE laterq.deliveries ADD error_id bigint;

-- The positions that `clear_step` and `restart_waits` go on from, while they have work left.
ALTER TABLE laterq.groups ADD clear_after bigint[];
ALTER TABLE laterq.cursors ADD restart_after bigint[];

-- When the topic last got a group after having none. No retention counts from an earlier time.
ALTER TABLE laterq.ledgers ADD first_group_at bigint NOT NULL DEFAULT 0;

ALTER TYPE laterq.entry RENAME ATTRIBUTE place TO position;

CREATE TABLE laterq.checkpoints (
    topic_id bigint,
    name bytea,
    revision bigint,
    state bytea NOT NULL,
    PRIMARY KEY (topic_id, name, revision)
);

-- One topic's rows are taken in without a look at those of others.
CREATE INDEX inbox_topic ON laterq.inbox (topic, xid, id);

-- An epoch lasts from one crash, failover or restore to the next. The first two empty an unlogged
-- table, and after the third its row is not where and by whom it says it was written.
CREATE UNLOGGED TABLE laterq.epochs (
    id bigint PRIMARY KEY,
    written_in oid NOT NULL,
    written_by xid NOT NULL
);

-- Values that change all the time. A sequence is set without a lock, a dead row or new space.
CREATE SEQUENCE laterq.synced_xid;
-- No message with a later time has been handed out.
CREATE SEQUENCE laterq.horizon MINVALUE 0;
-- Grows soon after each write, so that a node can tell an older copy of the data.
CREATE SEQUENCE laterq.writes MINVALUE 0;

-- A column without a default rewrites no row. The first three repeat what `content` holds.
ALTER TABLE laterq.messages
    ADD tenant bytea,
    ADD priority smallint, -- NULL for 0
    ADD order_key bytea,
    ADD chain_began_at bigint, -- NULL if it replaced nothing
    ADD mark bigint, -- of its last reschedule
    ADD events text, -- those that belong to no group
    ADD foreign_id text; -- the id that it had in the store that it was moved from
ALTER TYPE laterq.draft ADD ATTRIBUTE tenant bytea, ADD ATTRIBUTE priority bigint,
    ADD ATTRIBUTE order_key bytea, ADD ATTRIBUTE max_wait_ms bigint,
    ADD ATTRIBUTE chain_began_at bigint;
ALTER TYPE laterq.entry ADD ATTRIBUTE events text, ADD ATTRIBUTE chain_began_at bigint;
ALTER TABLE laterq.groups
    ADD tenant_concurrency bigint, ADD tenant_rate double precision, ADD timeout_ms bigint;

CREATE TYPE laterq.dead_filter AS (
    key bytea, tag bytea, tenant bytea, reasons text[], error bytea, died_by bigint
);

-- Tenants and priorities.

ALTER TABLE laterq.lines ADD has_lanes boolean NOT NULL DEFAULT false;

ALTER TABLE laterq.cursors
    ADD is_sorting boolean NOT NULL DEFAULT false,
    ADD has_lanes boolean NOT NULL DEFAULT false, -- whether its deliveries are counted in `tenants`
    ADD count_after bigint[], -- where `count_plain_lane` goes on
    ADD review_from bytea, -- where `review_tenants` goes on
    ADD turns bigint NOT NULL DEFAULT 0, -- the last turn that it has given to a tenant
    ADD turns_from bigint[] NOT NULL DEFAULT '{}', -- for each priority, from 0
    ADD wakes_from bigint,
    ADD sorted_from bigint[];

-- A sorted message, which waits in its lane for a first attempt, is `behind` with the greatest
-- `at`. So in a lane it stands after all repeats.
ALTER TABLE laterq.deliveries
    ADD tenant bytea, -- a digest; NULL if the group has had no lanes
    ADD priority smallint,
    ADD began_at bigint, -- when it was last handed out
    ADD is_first boolean; -- a lease straight from the timeline, of a message with no event yet

-- As one value, so that the planner can take no other index for a lane.
CREATE FUNCTION laterq.lane_id(p_group_id bigint, p_tenant bytea, p_priority smallint) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.int8send(p_group_id * 16 + p_priority) || p_tenant
$$;

CREATE INDEX deliveries_lane
    ON laterq.deliveries (laterq.lane_id(group_id, tenant, priority), at, joined_at, seq)
    WHERE tenant IS NOT NULL AND (stage = 'repeat' OR at = 9223372036854775807);
CREATE INDEX deliveries_sorted ON laterq.deliveries (group_id, joined_at, seq)
    WHERE at = 9223372036854775807;

-- It has a turn while it could hand a message out. `repeat` and `first` are the at, joined_at and
-- seq of its earliest repeat and of its first sorted message.
CREATE TYPE laterq.lane AS (priority smallint, turn bigint, repeat bigint[], first bigint[]);

-- A tenant's part in a group.
CREATE TABLE laterq.tenants (
    group_id bigint,
    version bigint,
    topic_id bigint NOT NULL,
    leased bigint NOT NULL,
    behind bigint NOT NULL,
    tokens double precision,
    filled_at bigint,
    turn bigint, -- with priority, of its highest lane that has one
    wakes_at bigint, -- when time alone may give a lane a turn
    forget_at bigint, -- if it has nothing left
    priority smallint,
    digest bytea,
    name bytea,
    lanes laterq.lane[],
    PRIMARY KEY (group_id, digest, version)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX tenants_turn ON laterq.tenants (group_id, priority, turn) WHERE turn IS NOT NULL;
CREATE INDEX tenants_wake ON laterq.tenants (group_id, wakes_at) WHERE wakes_at IS NOT NULL;
CREATE INDEX tenants_idle ON laterq.tenants (topic_id, forget_at) WHERE forget_at IS NOT NULL;

-- The groups that upkeep goes on sorting.
CREATE TABLE laterq.unsorted (topic_id bigint, name text COLLATE "C", PRIMARY KEY (topic_id, name));

-- History.

-- A group's events of a message, one a line. Upkeep moves an ack from `acks` to a row of its own,
-- with is_first, so that it never waits for a consumer.
CREATE TABLE laterq.events (
    topic_id bigint,
    message_id bigint,
    group_id bigint,
    is_first boolean DEFAULT false,
    lines text,
    outcome text, -- one that a move brought, and that no event tells
    PRIMARY KEY (topic_id, message_id, group_id, is_first)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);

-- The first leases of one receive that one call has acked, with their first and last position.
-- The rows of two receives never overlap.
CREATE TABLE laterq.acks (
    group_id bigint,
    joined_at bigint,
    seq bigint,
    last_joined_at bigint NOT NULL,
    last_seq bigint NOT NULL,
    token bigint NOT NULL,
    line text NOT NULL,
    message_ids bigint[] NOT NULL,
    PRIMARY KEY (group_id, joined_at, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
ALTER TABLE laterq.acks ALTER message_ids SET STORAGE EXTERNAL;

-- Up to this joined_at, a message may have been handed out before a seek.
ALTER TABLE laterq.cursors ADD sought_to bigint NOT NULL DEFAULT -1;
ALTER TABLE laterq.ledgers
    ADD acks_from bigint[] NOT NULL DEFAULT '{0, 0}', ADD tenants_from bigint NOT NULL DEFAULT 0;

-- The tags with which a cursor went as far as this position. A seek went there with all tags.
CREATE TABLE laterq.passes (
    group_id bigint,
    joined_at bigint,
    seq bigint,
    tags bytea[],
    origin text, -- `unknown` from before history was kept, or `moved`
    PRIMARY KEY (group_id, joined_at, seq)
);
INSERT INTO laterq.passes
SELECT c.group_id, c.joined_at, c.seq, NULL, 'unknown' FROM laterq.cursors c;

-- How far a group has come with a message. The stage is NULL if the message is still ahead.
CREATE TYPE laterq.standing AS (
    message_id bigint, name text, stage text, at bigint, attempt bigint, next_attempt bigint,
    can_expire boolean, reason text, error bytea, events text, outcome text
);

-- Moves.

ALTER TABLE laterq.topics
    ADD transfer text, -- JSON
    ADD is_moving boolean NOT NULL DEFAULT false, -- for applications, which read no timeline
    ADD hashed_to bigint; -- the latest of its first answers that have only a digest
ALTER TABLE laterq.lines ADD moving text; -- leaving or arriving
ALTER TABLE laterq.first_answers ADD key bytea, ADD tag bytea, ADD dedup_id bytea;
UPDATE laterq.topics t
SET hashed_to = (SELECT max(a.created_at) FROM laterq.first_answers a WHERE a.topic_id = t.id);

-- An index of `messages.foreign_id`, which an upgrade need not build.
CREATE TABLE laterq.foreign_ids (
    topic_id bigint,
    id text COLLATE "C",
    message_id bigint NOT NULL,
    PRIMARY KEY (topic_id, id)
);

-- The transaction that last began a move. Unlike a row, it can be read from an older snapshot.
CREATE SEQUENCE laterq.last_move;

-- `publish` gets more arguments. Beside the old function each call would be ambiguous, so the new
-- one takes over its name and its grants. The routines then give it its body.
DO $do$
DECLARE
    body_type text;
    released regprocedure;
    arguments text;
    types text;
    granted record;
BEGIN
    FOREACH body_type IN ARRAY '{text, bytea, json, jsonb}'::text[] LOOP
        types := 'text, ' || body_type
            || ', interval, text, text, timestamptz, jsonb, interval, text, text';
        released := to_regprocedure(format('laterq.publish(%s)', types));
        CONTINUE WHEN released IS NULL OR NOT EXISTS (SELECT FROM laterq.format);
        arguments := pg_get_function_arguments(released);
        EXECUTE format($$
            ALTER FUNCTION %s RENAME TO publish_format_2;
            CREATE FUNCTION laterq.publish(
                %s, order_key text DEFAULT NULL, tenant text DEFAULT NULL,
                priority integer DEFAULT NULL, max_wait interval DEFAULT NULL
            ) RETURNS text RETURN NULL
        $$, released, arguments);
        FOR granted IN SELECT a.* FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.oid = released AND a.grantee <> 0
        LOOP
            EXECUTE format(
                'GRANT ALL ON FUNCTION laterq.publish(%s, text, text, integer, interval) TO %s %s',
                types, granted.grantee::regrole,
                CASE WHEN granted.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
        BEGIN
            EXECUTE format('DROP FUNCTION %s', released);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            -- An application's view, rule or function is bound to it.
            EXECUTE format($$
                CREATE OR REPLACE FUNCTION laterq.publish_format_2(%s) RETURNS text LANGUAGE sql
                AS 'SELECT laterq.publish($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)'
            $$, arguments);
        END;
    END LOOP;
END $do$;

-- The routines of formats 1 and 2 that are gone, or whose arguments or results differ. In a new
-- schema such names can only be someone else's.
DO $$
BEGIN
    IF EXISTS (SELECT FROM laterq.format) THEN
        DROP ROUTINE IF EXISTS laterq.account, laterq.add_messages, laterq.advance_line,
            laterq.apply_inbox, laterq.apply_rows, laterq.aside, laterq.begin_step, laterq.bury,
            laterq.cancel_messages, laterq.catch_up, laterq.change_messages,
            laterq.claimed_messages, laterq.content, laterq.delete_topic, laterq.deposit,
            laterq.describe_group, laterq.drafts, laterq.drain_inbox, laterq.enqueue, laterq.enter,
            laterq.entry_of, laterq.going_on_from, laterq.is_beyond_frontier, laterq.keep_up,
            laterq.let_go, laterq.line_between, laterq.list_dead, laterq.list_messages,
            laterq.lock_line, laterq.look, laterq.look_at_group, laterq.messages_by_id,
            laterq.now_us, laterq.publish_drafts, laterq.pulse, laterq.put_group, laterq.put_topic,
            laterq.read_line, laterq.receive, laterq.relocate, laterq.resolve_dead, laterq.restage,
            laterq.rewind_inbox, laterq.save_schedule, laterq.seek, laterq.set_mark, laterq.settle,
            laterq.steer_group, laterq.store_drafts, laterq.store_run, laterq.sweep_line,
            laterq.take_from_line, laterq.take_repeats, laterq.take_rows, laterq.trace;
    END IF;
END $$;
