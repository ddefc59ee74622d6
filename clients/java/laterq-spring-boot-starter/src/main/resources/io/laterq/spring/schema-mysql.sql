-- The outbox of laterq's Spring Boot starter, for MySQL and MariaDB.
-- Times are milliseconds since 1970 on the database's clock.

-- The calls that the broker has not confirmed yet.
create table if not exists laterq_outbox (
  id          bigint auto_increment primary key,
  outbox      varchar(100) not null,
  operation   varchar(10) not null,
  topic       varchar(200) not null,
  message_key longblob,
  tag         longblob,
  key_hash    bigint not null,
  created_at  bigint not null,
  delay_ms    bigint,
  message     longblob,
  retry_at    bigint default 0 not null,
  refusal     varchar(1000),
  index laterq_outbox_key (key_hash)
) engine = InnoDB, character set utf8mb4 collate utf8mb4_bin;

-- Which instance forwards them.
create table if not exists laterq_outbox_relay (
  outbox       varchar(100) primary key,
  holder       varchar(36),
  held_until   bigint default 0 not null,
  outage_until bigint default 0 not null
) engine = InnoDB, character set utf8mb4 collate utf8mb4_bin;

-- Timers that fell due at the broker before their cancel or reschedule could reach it.
create table if not exists laterq_outbox_late (
  key_hash   bigint not null,
  message_id varchar(100) not null,
  due_at     bigint not null,
  keep_until bigint not null,
  primary key (key_hash, message_id)
) engine = InnoDB, character set utf8mb4 collate utf8mb4_bin;
