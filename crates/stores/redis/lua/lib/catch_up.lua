-- What happens to a group without a call, done in bounded steps by the next call that needs it.

local groups = require('group')
local open = require('open')
local position = require('position')
local shard = require('shard')

local STEP = 100

local catch_up = {}

-- Visits the first entries of a range until none is left. Returns false if it stopped before.
local function drain(group, from, to, visit)
  repeat
    local entries = shard.queues:range(from, to, STEP)
    for _, entry in ipairs(entries) do
      if shard.must_stop() then return false end
      open.visit(group, entry, visit)
    end
  until #entries < STEP
  return true
end

-- Every wait that began while the clock was ahead starts again.
local function rewind(group)
  local _, to = open.queue(group, open.SORTED_REPEAT)
  local delivery, now, timers = require('delivery'), shard.now, {}
  local function restart(serial, held)
    if held.since <= now then return end
    local at = now + math.max(held.at - held.since, 0)
    held.began = held.began and math.min(held.began, now)
    if held.stage ~= open.LEASED then return delivery.repeat_at(group, serial, held, at) end
    timers[held.timer] = timers[held.timer] or open.start_timer(group, at)
    open.lease(group, serial, held, timers[held.timer])
    groups.wake_by(group, at)
  end
  group.is_changed = true
  repeat
    local entries = shard.queues:range(group.rewind_from, to, STEP)
    for _, entry in ipairs(entries) do
      if shard.must_stop() then return end
      open.visit(group, entry, restart)
      group.rewind_from = position.after(entry)
    end
  until #entries < STEP
  group.rewind_from = false
end

-- Undoes what the lanes did while the clock was ahead. Returns false if that takes another call.
local function rewind_lanes(group)
  local _, from = open.queue(group, open.SORTED_REPEAT, shard.now)
  local _, to = open.queue(group, open.SORTED_REPEAT)
  local function unsort(serial, held) open.restage(group, serial, held, open.REPEAT) end
  if not drain(group, from, to, unsort) then return false end
  group.is_unparking = true
  groups.note_lane_time(group)
  return true
end

-- Drops what a seek or a deletion leaves open. Returns false if that takes another call.
function catch_up.clear(group, with_dead)
  local delivery = require('delivery')
  local function drop(serial, held)
    if not with_dead then return delivery.skip(group, serial, held) end
    delivery.forget(group, serial, held)
    shard.note_finished(serial)
  end
  -- Those behind a key go first, so that none is given the key.
  local stages =
    { open.BEHIND_KEY, open.SORTED, open.SORTED_REPEAT, open.LEASED, open.REPEAT, open.DONE }
  if with_dead then table.insert(stages, open.DEAD) end
  for _, stage in ipairs(stages) do
    local from, to = open.queue(group, stage)
    if not drain(group, from, to, drop) then return false end
  end
  group.is_clearing, group.is_changed = false, true
  return true
end

-- Brings a group up to the present. Returns false if that takes another call.
function catch_up.group(group)
  local now = shard.now
  if group.is_clearing and not catch_up.clear(group, false) then return false end
  if now + rust.CLOCK_SLACK_MS < group.latest then
    group.latest, group.rewind_from = now, open.queue(group, open.LEASED)
  end
  group.latest = math.max(group.latest, now)
  if group.rewind_from then
    rewind(group)
    -- New timers are listed only when this call ends.
    return false
  end
  if now < (group.lane_time or 0) and not rewind_lanes(group) then return false end
  if group.leased == 0 then return true end
  local from, to = open.queue(group, open.LEASED, now)
  return drain(group, from, to, function(serial, held)
    local delivery, history = require('delivery'), require('history')
    history.note(group, serial, rust.EventKind.LeaseEnded, held.at, nil, held.attempt)
    open.set_error(group, serial, held, rust.LEASE_ENDED)
    delivery.fail(group, serial, held, nil, held.at)
  end)
end

return catch_up
