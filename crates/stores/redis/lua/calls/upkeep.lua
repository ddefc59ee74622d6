-- One step of sorting and of giving space back, after which the shard's agenda says when the next
-- is needed.
--
-- Gives the names of the checkpoints whose last save is unfinished.

local catch_up = require('catch_up')
local dedup = require('dedup')
local finished = require('finished')
local groups = require('group')
local history = require('history')
local open = require('open')
local position = require('position')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local timeline = require('timeline')

local STEP = 500
-- How often to look while every group starts in the future, and so skips what falls due.
local SKIPPING_PAUSE_MS = 60000
local UNFINISHED_PAUSE_MS = 5000

-- This and the next three return false if there is more to do at once.
local function erase(group)
  if not catch_up.clear(group, true) then return false end
  repeat
    if shard.must_stop() then return false end
    local to = position.earlier(group.furthest, shard.frontier())
    local positions = shard.timeline:range(group.cursor, to, STEP)
    local serials = position.serials(positions)
    open.prefetch(group, serials)
    for _, serial in ipairs(serials) do
      -- Without the seal, an earlier ack by another group would pass for the last.
      local acked_at = history.acked_at(group, serial)
      if acked_at then finished.note_by(serial, acked_at) end
      history.erase(group, serial)
    end
    if positions[1] then group.cursor = position.after(positions[#positions]) end
    shard.spend(#positions)
  until #positions < STEP
  local tenants = require('tenants')
  local freed = tenants.list(group, tenants.FREED, STEP)
  tenants.forget_freed(group, freed)
  if #freed == STEP or not require('tenant_rates').forget(group, true) then return false end
  groups.erase(group)
  return true
end

local function keep_lanes(live)
  for _, group in ipairs(live) do
    local sorts = group.is_sorting and not group.is_paused
    if (sorts or group.has_rates) and shard.must_stop() then return false end
    if group.has_rates and not require('tenant_rates').forget(group) then return false end
    if sorts and not catch_up.group(group) then return false end
    if sorts then require('sorting').step(group) end
  end
  return true
end

local function clear(live, deleted)
  for _, group in ipairs(deleted) do
    if not erase(group) then return false end
  end
  for _, group in ipairs(live) do
    if group.is_clearing and not catch_up.clear(group, false) then return false end
  end
  return true
end

local function note_skipped(slowest)
  local meta, frontier = shard.meta, shard.frontier()
  if not meta.skipped_from then return true end
  local to = position.earlier(slowest, frontier)
  local positions = shard.timeline:range(meta.skipped_from, to, STEP)
  for _, at in ipairs(positions) do shard.note_finished(position.serial(at)) end
  if #positions > 0 then meta.skipped_from = position.after(positions[#positions]) end
  if #positions == STEP then return false end
  if position.precedes(frontier, slowest) then
    shard.need_upkeep(shard.now + SKIPPING_PAUSE_MS)
  else
    meta.skipped_from = nil
  end
  return true
end

local function is_held(live, serial)
  for _, group in ipairs(live) do
    if open.peek(group, serial) then return true end
  end
  return false
end

local function last_ack(live, serial)
  local last = -math.huge
  for _, group in ipairs(live) do last = math.max(last, history.acked_at(group, serial) or last) end
  return last
end

-- A message that a group still needs only loses its note: finishing it makes another.
local function remove_outlived(live, slowest)
  local limit = shard.step(math.ceil(STEP / math.max(#live / 8, 1)))
  local finished_by = shard.now - shard.meta.retention_ms
  local serials, outlived, keys = finished.take(finished_by, limit), {}, {}
  shard.messages:prefetch(serials)
  for _, group in ipairs(live) do open.prefetch(group, serials) end
  for _, serial in ipairs(serials) do
    local message, acked_at = record.load(serial), last_ack(live, serial)
    if acked_at > finished_by then
      finished.note_by(serial, acked_at)
    elseif message and (message.is_cancelled
      or position.precedes(message.position, slowest) and not is_held(live, serial)) then
      table.insert(outlived, message)
      if message.key then table.insert(keys, message.key) end
    end
  end
  shard.keys:prefetch(keys)
  for _, message in ipairs(outlived) do
    timeline.remove(message)
    if not message.is_cancelled then
      for _, group in ipairs(live) do history.erase(group, message.serial) end
    end
  end
end

local function forget_dedup_ids()
  for _, field in ipairs(shard.dedup_times:up_to(shard.now - shard.meta.dedup_window_ms, STEP)) do
    dedup.forget(field)
  end
end

local function plan(times, kept_ms)
  local earliest = times:earliest()
  if earliest then shard.need_upkeep(earliest + kept_ms) end
end

local function forget_deleted_topic()
  local meta = shard.read_meta()
  if not meta or not meta.erase_at then return shard.leave_agenda() end
  shard.adopt(meta)
  if shard.now >= meta.erase_at then return shard.erase() end
  shard.forget_upkeep()
  shard.need_upkeep(meta.erase_at)
  shard.commit()
end

local function keep_up()
  local live, deleted = groups.load_all()
  -- Without a group nothing is finished.
  local slowest = live[1] and live[1].cursor or position.FIRST
  for _, group in ipairs(live) do slowest = position.earlier(slowest, group.cursor) end
  if clear(live, deleted) and note_skipped(slowest) then
    remove_outlived(live, slowest)
  else
    shard.need_upkeep(shard.now)
  end
  if not keep_lanes(live) then shard.need_upkeep(shard.now) end
  forget_dedup_ids()
  plan(shard.finished, shard.meta.retention_ms)
  plan(shard.dedup_times, shard.meta.dedup_window_ms)
  local is_empty = shard.timeline:size(position.FIRST, position.PAST_LAST) == 0
  if is_empty and not shard.finished:earliest() then shard.meta.widest = nil end
end

local reply = serve(function()
  shard.forget_upkeep()
  if not shard.meta.moving then keep_up() end
  local unfinished = {}
  for name in pairs(shard.meta.unfinished or {}) do table.insert(unfinished, name) end
  if unfinished[1] then shard.need_upkeep(shard.now + UNFINISHED_PAUSE_MS) end
  return unfinished
end)
if reply[1] == 'missing' then forget_deleted_topic() end
return reply
