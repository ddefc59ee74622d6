-- What becomes of an open message: retries, death, the end, and the keys of an ordered group.

local groups = require('group')
local history = require('history')
local open = require('open')
local position = require('position')
local shard = require('shard')

local delivery = {}

function delivery.holder_field(group, key)
  return 'k' .. group.prefix .. key
end

function delivery.repeat_at(group, serial, held, at)
  open.enter(group, serial, held, open.REPEAT, at)
  groups.wake_by(group, at)
end

function delivery.snooze(group, serial, held, delay_ms)
  held.receipt, held.next_attempt = nil, held.attempt
  delivery.repeat_at(group, serial, held, shard.after(delay_ms))
end

function delivery.is_key_held(group, key)
  return shard.state:get(delivery.holder_field(group, key))
end

-- Takes the key for a message, or queues the message behind it. Returns whether it may go out.
function delivery.ask_for_key(group, serial, held, key)
  if not key or not groups.rules(group).ordered then return true end
  held.key = key
  if delivery.is_key_held(group, key) then
    open.enter(group, serial, held, open.BEHIND_KEY)
    return false
  end
  shard.state:set(delivery.holder_field(group, key), '')
  held.holds_key = true
  return true
end

-- Returns whether another message got the key.
local function release_key(group, held)
  if not held.holds_key then return false end
  held.holds_key = nil
  local from = group.prefix .. open.BEHIND_KEY .. position.of_key(held.key)
  local entry = group.behind > 0 and shard.queues:range(from, from .. position.PAST_LAST, 1)[1]
  if not entry then
    shard.state:set(delivery.holder_field(group, held.key), false)
    return false
  end
  open.visit(group, entry, function(serial, successor)
    successor.holds_key = true
    if groups.sorts(group) then
      open.enter(group, serial, successor, open.SORTED)
      groups.wake_by(group, shard.now)
    else
      local at = math.min(position.time(successor.position), shard.now)
      delivery.repeat_at(group, serial, successor, at)
    end
  end)
  return true
end

-- Returns whether that made another message ready.
function delivery.make_dead(group, serial, held, reason, at)
  local has_successor = release_key(group, held)
  held.receipt, held.reason = nil, reason + 1
  history.note(group, serial, rust.EventKind.Dead, at)
  open.enter(group, serial, held, open.DEAD, at)
  return has_successor
end

-- Stored reasons count from 1.
function delivery.dead_reason(held)
  return held.reason - 1
end

-- `ended_at` is the end of the lease, if that is what failed.
function delivery.fail(group, serial, held, asked_ms, ended_at)
  local rules = groups.rules(group)
  if held.attempt >= rules.max_attempts then
    return delivery.make_dead(group, serial, held, rust.DeadReason.Attempts, ended_at or shard.now)
  end
  local backoff_ms = rules.backoff_ms[math.min(held.attempt, #rules.backoff_ms)] or 0
  local delay_ms = asked_ms or backoff_ms + math.floor(backoff_ms * rules.jitter * math.random())
  held.next_attempt = held.attempt + 1
  delivery.repeat_at(group, serial, held, ended_at and ended_at + delay_ms or shard.after(delay_ms))
end

function delivery.forget(group, serial, held)
  release_key(group, held)
  open.remove(group, serial, held)
end

function delivery.skip(group, serial, held)
  delivery.forget(group, serial, held)
  history.seal(group, serial, history.seal_of(rust.Outcome.Skipped))
  shard.note_finished(serial)
end

function delivery.finish(group, serial, held)
  if not groups.is_before_cursor(group, held.position) then
    release_key(group, held)
    held.receipt = nil
    open.enter(group, serial, held, open.DONE)
  else
    delivery.forget(group, serial, held)
  end
  shard.note_finished(serial)
end

function delivery.ack(group, serial, held, by)
  delivery.finish(group, serial, held)
  if held.stage == open.DONE then
    history.note(group, serial, rust.EventKind.Acked, shard.now, by, held.attempt)
  else
    history.seal(group, serial, history.ack_seal(by, held.attempt))
  end
end

return delivery
