-- What format 3 adds to the tables of format 1, which format 2 left as they were.

-- Running nodes lock these in any order. The inbox is first, as applications can hold it for long.
DO $$
BEGIN
    LOOP
        BEGIN
            LOCK laterq.inbox IN SHARE MODE;
            LOCK laterq.topics, laterq.schedules, laterq.ledgers, laterq.groups, laterq.cursors,
                laterq.deliveries;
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

-- The routines of formats 1 and 2 that are gone, or whose arguments or results differ. In a new
-- schema such names can only be someone else's.
DO $$
BEGIN
    IF EXISTS (SELECT FROM laterq.format) THEN
        DROP ROUTINE IF EXISTS laterq.account, laterq.add_messages, laterq.advance_line,
            laterq.apply_inbox, laterq.apply_rows, laterq.aside, laterq.begin_step, laterq.bury,
            laterq.catch_up, laterq.change_messages, laterq.claimed_messages, laterq.delete_topic,
            laterq.deposit, laterq.describe_group, laterq.drain_inbox, laterq.enter,
            laterq.entry_of, laterq.going_on_from, laterq.is_beyond_frontier, laterq.keep_up,
            laterq.let_go, laterq.line_between, laterq.list_dead, laterq.list_messages,
            laterq.lock_line, laterq.look, laterq.look_at_group, laterq.messages_by_id,
            laterq.now_us, laterq.publish_drafts, laterq.pulse, laterq.put_group, laterq.put_topic,
            laterq.read_line, laterq.receive, laterq.relocate, laterq.resolve_dead, laterq.restage,
            laterq.rewind_inbox, laterq.save_schedule, laterq.seek, laterq.set_mark, laterq.settle,
            laterq.steer_group, laterq.store_drafts, laterq.store_run, laterq.sweep_line,
            laterq.take_from_line, laterq.take_rows;
    END IF;
END $$;
