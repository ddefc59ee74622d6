-- What becomes of an open message: retries, death, the end, and the keys of an ordered group.

local groups = require('group')
local open = require('open')
local place = require('place')
local shard = require('shard')

local delivery = { ATTEMPTS = 1, REJECTED = 2, EXPIRED = 3 }

function delivery.holder_field(group, key)
  return 'k' .. group.prefix .. key
end

function delivery.repeat_at(group, serial, held, at)
  open.enter(group, serial, held, open.REPEAT, at)
  groups.wake_by(group, at)
end

-- Takes the key for a message, or queues the message behind it. Returns whether it may go out.
function delivery.ask_for_key(group, serial, held, key)
  if not key or not groups.rules(group).ordered then return true end
  local field = delivery.holder_field(group, key)
  held.key = key
  if shard.state:get(field) then
    open.enter(group, serial, held, open.BEHIND_KEY)
    return false
  end
  shard.state:set(field, '')
  held.holds_key = true
  return true
end

-- Returns whether another message got the key.
local function release_key(group, held)
  if not held.holds_key then return false end
  held.holds_key = nil
  local from = group.prefix .. open.BEHIND_KEY .. place.of_key(held.key)
  local entry = group.behind > 0 and shard.queues:range(from, from .. place.PAST_LAST, 1)[1]
  if not entry then
    shard.state:set(delivery.holder_field(group, held.key), false)
    return false
  end
  open.visit(group, entry, function(serial, heir)
    heir.holds_key = true
    delivery.repeat_at(group, serial, heir, math.min(place.time(heir.place), shard.now))
  end)
  return true
end

-- Returns whether that made another message ready.
function delivery.bury(group, serial, held, reason, at)
  local has_heir = release_key(group, held)
  held.receipt, held.reason = nil, reason
  open.enter(group, serial, held, open.DEAD, at)
  return has_heir
end

-- `ended_at` is the end of the lease, if that is what failed.
function delivery.fail(group, serial, held, asked_ms, ended_at)
  local rules = groups.rules(group)
  if held.attempt >= rules.max_attempts then
    return delivery.bury(group, serial, held, delivery.ATTEMPTS, ended_at or shard.now)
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

function delivery.finish(group, serial, held)
  if not groups.has_passed(group, held.place) then
    release_key(group, held)
    held.receipt = nil
    open.enter(group, serial, held, open.DONE)
  else
    delivery.forget(group, serial, held)
  end
  shard.note_finished(serial)
end

return delivery
