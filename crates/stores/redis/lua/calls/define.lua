-- Makes a shard follow one version of its topic's definition: see `for_shards` in `definition.rs`.
-- Without a definition the topic is deleted. An older version than the shard's changes nothing.
--
-- `cleared` is the version at which an earlier topic of this name was deleted.

local catch_up = require('catch_up')
local groups = require('group')
local history = require('history')
local position = require('position')
local shard = require('shard')

-- A deleted topic remembers its version this long, to turn away an older one that is under way.
-- Upkeep ends that: a key with an expiry could be evicted.
local TOMBSTONE_MS = 3600000

local version, cleared, definition = unpack(ARGV, shard.FIRST_ARGUMENT)
version, cleared = tonumber(version), tonumber(cleared)

local function cursor_at(start)
  local cursor = start == 'earliest' and position.FIRST
    or start == 'now' and position.at(shard.meta.watermark) .. shard.next_serial() .. '\0'
    or position.at(start.at)
  shard.meta.latest_start = position.later(shard.meta.latest_start, cursor)
  return cursor
end

local function jump(group, wanted)
  local cursor = cursor_at(wanted.start)
  history.note_jump(group, cursor)
  group.furthest = position.later(group.furthest, group.cursor)
  group.seek, group.cursor, group.reach = wanted.seek, cursor, nil
end

local function follow(group, wanted)
  if group.seek ~= wanted.seek then
    shard.note_skipped(group.cursor)
    jump(group, wanted)
    group.is_clearing, group.is_sorting = true, nil
  end
  if group.limits ~= wanted.limits then
    group.limits, group.limits_leases = wanted.limits, wanted.limits_leases
    group.is_unparking = true
  end
  group.is_paused, group.is_changed, group.rules = wanted.paused, true, nil
  shard.state:set(group.rules_field, wanted.rules)
  groups.wake_by(group, shard.now)
end

-- Returns false if it takes another call.
local function define(topic)
  local known, changed, meta = {}, {}, shard.meta
  local live = groups.load_all()
  for _, group in ipairs(live) do
    local wanted = topic.groups[group.name]
    if wanted and wanted.born == group.born then
      known[group.name] = group
      if wanted.seek ~= group.seek or wanted.paused ~= (group.is_paused or false)
        or wanted.rules ~= shard.state:get(group.rules_field) then
        -- Leases that have ended did so under the old settings.
        if not catch_up.group(group) then return false end
        table.insert(changed, group)
      end
    end
  end
  for _, group in ipairs(live) do
    if not known[group.name] then groups.mark_deleted(group) end
  end
  if not next(known) and next(topic.groups) then shard.note_skipped(position.FIRST) end
  for name, wanted in pairs(topic.groups) do
    if not known[name] then
      local group = groups.create(name, wanted.born)
      jump(group, wanted)
      table.insert(changed, group)
    end
  end
  for _, group in ipairs(changed) do follow(group, topic.groups[group.name]) end
  if meta.retention_ms ~= topic.retention_ms or meta.dedup_window_ms ~= topic.dedup_window_ms then
    meta.retention_ms, meta.dedup_window_ms = topic.retention_ms, topic.dedup_window_ms
    shard.need_upkeep(shard.now)
  end
  if meta.moving and not topic.moving then
    meta.serial, meta.reserved = math.max(meta.serial, meta.reserved or 0), nil
    shard.need_upkeep(shard.now)
    shard.wake(shard.now)
  end
  meta.left_at = topic.moving == 'leaving' and (meta.left_at or meta.watermark) or nil
  meta.has_foreign = meta.has_foreign or topic.moving == 'arriving' or nil
  meta.moving, meta.is_sharded = topic.moving, topic.is_sharded
  meta.version, meta.scattering = version, topic.scattering or meta.scattering
  return true
end

local meta = shard.read_meta()
if meta and meta.version > version then return { 'ok', false } end
local is_live = meta and meta.born and meta.born > cleared and definition
if not is_live then
  -- If Redis has evicted the shard's figures, its groups start again on what messages are left.
  if meta or not definition then shard.erase() else shard.erase_groups() end
  meta = {
    born = definition and version, version = version, watermark = 0, group_number = 0,
    serial = meta and meta.serial or 0, latest_start = position.FIRST, cleared = cleared,
    -- Ticks are numbered along with versions, so those of the deleted topic are turned away.
    tick = definition and math.max(cleared, meta and meta.tick or 0) or version,
  }
end
shard.adopt(meta)
local is_done = not definition or shard.raise_watermark() and define(cjson.decode(definition))
if not definition then
  meta.erase_at = shard.now + TOMBSTONE_MS
  shard.need_upkeep(meta.erase_at)
end
shard.commit()
return { is_done and 'ok' or 'again', false }
