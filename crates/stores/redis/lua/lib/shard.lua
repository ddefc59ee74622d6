-- One shard of one topic: its keys, its time, and what a call leaves behind.

local buffer = require('buffer')
local position = require('position')

-- About the number of messages that one script may touch.
local WORK_LIMIT = 2500
-- A node's reading of the store's clock is used if it is this close to this server's own.
local CLOCK_TOLERANCE_MS = 1000
local UPKEEP_STEP_MS = 1000
-- The most bytes of records that one step reads.
local STEP_BYTES = 8 * 2 ^ 20
local META = 'm'

local topic, channel = ARGV[1], ARGV[2]
local reading, micros, offset_micros, offset_at, is_stand_in, is_change, serial_hint,
  least_version, scattering = struct.unpack('>i8I2i8i8BBI7I7I7', ARGV[3])

local shard = {
  FIRST_ARGUMENT = 4,
  CLOCK_TOLERANCE_MS = CLOCK_TOLERANCE_MS,
  -- Begins the entries of `queues` that list the checkpoints. No group has the number 0.
  CHECKPOINT_NAMES = '\0\0\0\0c',
  scattering = scattering,
  is_stand_in = is_stand_in == 1,
  least_version = least_version,
  work = 0,
  savers = {},
  state = buffer.hash(KEYS[2]),
  groups = buffer.hash(KEYS[3]),
  queues = buffer.sorted(KEYS[4]),
  timeline = buffer.sorted(KEYS[5]),
  messages = buffer.hash(KEYS[6]),
  keys = buffer.hash(KEYS[7]),
  crowds = buffer.sorted(KEYS[8]),
  finished = buffer.sorted(KEYS[9]),
  dedup = buffer.hash(KEYS[10]),
  dedup_times = buffer.sorted(KEYS[11]),
}

local wakes = {}

-- A call from before a move of the test clock must not pass for that clock being put back.
local function latest_offset(meta)
  if offset_micros ~= (meta.offset or 0) and offset_at >= (meta.offset_at or 0) then
    meta.offset, meta.offset_at = offset_micros, offset_at
  end
  return meta.offset or 0
end

local function tell_time(meta)
  if shard.is_stand_in then return reading, micros end
  local time = redis.call('TIME')
  local own = time[1] * 1000 + (time[2] + latest_offset(meta)) / 1000
  local own_ms = math.floor(own)
  if math.abs(own_ms - reading) <= CLOCK_TOLERANCE_MS then
    -- Calls overtake each other on their way here, which is not the clock being put back.
    local shown = math.min(meta.watermark, own_ms)
    if shown > reading then return shown, 0 end
    return reading, micros
  end
  return own_ms, math.floor((own - own_ms) * 1000)
end

function shard.adopt(meta)
  shard.meta = meta
  shard.now, shard.micros = tell_time(meta)
  shard.now_text = string.format('%d', shard.now)
  shard.must_save = is_change == 1 or shard.is_stand_in
end

-- Gives nothing if the topic was never here. That of a deleted topic has no `born`.
function shard.read_meta()
  local stored = shard.state:get(META)
  if not stored then return nil end
  local first, second = cmsgpack.unpack(stored)
  return second or first
end

-- The server's own time, for locks: no test clock moves or stops it.
function shard.real_now()
  if not shard.real_time then
    local time = redis.call('TIME')
    shard.real_time = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return shard.real_time
end

-- A node that brings strays must know that every shard of this very topic expects them.
function shard.takes_strays()
  return scattering == 0 or scattering == shard.meta.scattering
end

function shard.must_stop()
  return shard.work >= WORK_LIMIT
end

-- How many messages to read at once: `most`, or fewer if some have long extras.
function shard.step(most)
  return math.max(1, math.min(most, math.floor(STEP_BYTES / (shard.meta.widest or 1))))
end

function shard.note_width(record_bytes)
  if record_bytes > (shard.meta.widest or 0) then shard.meta.widest = record_bytes end
end

function shard.spend(work)
  shard.work = shard.work + work
end

-- The first millisecond that is at least `delay` away.
function shard.after(delay)
  if delay <= 0 then return shard.now end
  return shard.now + delay + (shard.micros > 0 and 1 or 0)
end

-- When a node's clock will show that this server's has reached `at`.
function shard.for_nodes(at)
  return at + math.max(reading - shard.now, 0)
end

-- Hints come from the clock, so no serial returns after a failover or a deletion, and ties between
-- shards mostly keep the order of publishing.
function shard.next_serial(hint)
  local meta = shard.meta
  meta.serial = math.max(meta.serial + 1, hint or serial_hint)
  return struct.pack('>I7', meta.serial)
end

-- Every position before this is due, and no other.
function shard.frontier()
  return position.frontier_at(shard.meta.watermark)
end

-- Lets the messages fall due whose time has come. Returns false if that takes another call.
function shard.raise_watermark()
  local meta, now = shard.meta, shard.now
  -- A dump would miss a message that moved behind its cursor.
  if meta.has_aside and meta.moving ~= 'leaving' then
    if not require('timeline').admit_overtaken() then return false end
    meta.has_aside = now < meta.watermark
  end
  if now > meta.watermark then
    -- What has been shown as due must stay due, even if the clock is put back.
    shard.must_save = shard.must_save
      or shard.timeline:size(shard.frontier(), position.frontier_at(now)) > 0
    meta.watermark = now
  end
  return true
end

function shard.is_due(at)
  local time, watermark = position.time(at), shard.meta.watermark
  return time < watermark or time == watermark and not position.is_overtaken(at)
end

function shard.wake(at, group)
  wakes[#wakes + 1] = string.format('r %d %s', at, topic) .. (group and ' ' .. group or '')
end

function shard.need_upkeep(at)
  if at > shard.now then at = math.ceil(shard.for_nodes(at) / UPKEEP_STEP_MS) * UPKEEP_STEP_MS end
  if at < (shard.meta.upkeep_at or math.huge) then
    shard.meta.upkeep_at, shard.replans = at, true
  end
end

function shard.forget_upkeep()
  shard.meta.upkeep_at, shard.replans = nil, true
end

-- Starts a message's retention. Whether every group has finished it is checked when that ends.
function shard.note_finished(serial)
  shard.finished:set(serial, shard.now_text)
  shard.has_finished = true
end

-- Has upkeep note what a group left behind from `from` on without reading each message.
function shard.note_skipped(from)
  local meta = shard.meta
  meta.skipped_from = meta.skipped_from and position.earlier(meta.skipped_from, from) or from
  shard.need_upkeep(shard.now)
end

function shard.leave_agenda()
  redis.call('ZREM', KEYS[1], topic)
end

function shard.erase_groups()
  redis.call('UNLINK', shard.groups.key, shard.queues.key)
end

function shard.erase()
  redis.call('UNLINK', unpack(KEYS, 2, #KEYS - 1))
  shard.leave_agenda()
end

function shard.commit()
  local meta = shard.meta
  -- A module saves before those that it requires.
  while shard.savers[1] do table.remove(shard.savers)() end
  if shard.has_finished then shard.need_upkeep(shard.now + meta.retention_ms) end
  buffer.flush_all()
  if shard.replans and meta.upkeep_at then
    redis.call('ZADD', KEYS[1], meta.upkeep_at, topic)
    wakes[#wakes + 1] = string.format('u %d', meta.upkeep_at)
  elseif shard.replans then
    shard.leave_agenda()
  end
  -- A call that only looks writes nothing, and so waits for no sync.
  if shard.must_save or shard.replans or buffer.has_written then
    -- The format comes first, where it makes a script of format 1 fail before it can do harm.
    redis.call('HSET', KEYS[2], META, cmsgpack.pack(rust.FORMAT, meta))
  end
  if #wakes > 0 then redis.call('PUBLISH', channel, table.concat(wakes, '\n')) end
end

return shard
