-- The messages that a group has taken up and not finished, and the queues that list them.
--
-- Messages that were leased by one call share one timer, and on a first attempt one stored value,
-- so that the usual receive and ack touch no sorted set for each message.

local buffer = require('buffer')
local position = require('position')
local record = require('record')
local shard = require('shard')

local open = {
  -- Each stage names its queue. `DONE` is a dead letter that was finished ahead of a replay.
  BEHIND_KEY = 'b', DEAD = 'd', DONE = 'f', LEASED = 'l', REPEAT = 'r',
  -- These are in a lane too: first attempts, and repeats whose time has come.
  SORTED = 'c', SORTED_REPEAT = 's',
}

-- A longer error has a field of its own, so that leasing the message does not copy it.
local INLINE_ERROR_BYTES = 256

local state, queues = shard.state, shard.queues
local timers = {}
local last_stored, last_decoded

local function encode(self)
  return cmsgpack.pack(self.stage, self.at, self.since, self.attempt, self.next_attempt,
    self.receipt, self.timer, self.position, self.key, self.holds_key, self.never_expires,
    self.reason, self.error, self.has_error_apart, self.began, self.lane, self.size)
end

-- Gives nothing for a seal: see `history.lua`.
local function decode(stored)
  if stored:byte() == 0 then return nil end
  local stage, at, since, attempt, next_attempt, receipt, timer, place, key, holds_key,
    never_expires, reason, error, has_error_apart, began, lane, size = cmsgpack.unpack(stored)
  -- Lua makes a table of up to 16 fields in one step, and a 17th would have it start over.
  local self = {
    stage = stage, at = at, since = since, attempt = attempt, next_attempt = next_attempt,
    receipt = receipt, timer = timer, position = place, key = key, holds_key = holds_key,
    never_expires = never_expires, reason = reason, error = error, began = began, lane = lane,
    size = size,
  }
  if has_error_apart then self.has_error_apart = true end
  return self
end

local function queue_entry(group, self)
  local stage = self.stage
  local sort_by = (stage == open.REPEAT or stage == open.SORTED_REPEAT) and position.at(self.at)
    or stage == open.BEHIND_KEY and position.of_key(self.key) or ''
  return group.prefix .. stage .. sort_by .. self.position
end

local function timer_entry(group, until_at, id)
  return group.prefix .. open.LEASED .. position.at(until_at) .. id
end

local function decode_shared(stored)
  if stored ~= last_stored then last_stored, last_decoded = stored, decode(stored) end
  return last_decoded
end

local function error_field(group, serial)
  return 'e' .. group.prefix .. serial
end

local function fields_of(group, serials)
  local fields, prefix = buffer.list(#serials), group.open_prefix
  for index = 1, #serials do fields[index] = prefix .. serials[index] end
  return fields
end

-- For any stage but `LEASED`. The modules for lanes are loaded only for a topic that has some.
local function count_queued(group, self, change)
  queues:set(queue_entry(group, self), change > 0 and '0')
  if self.stage == open.BEHIND_KEY then
    group.behind = group.behind + change
    if self.lane then require('tenants').count_behind(group, self.lane, change) end
  elseif self.stage == open.SORTED or self.stage == open.SORTED_REPEAT then
    require('lanes').count(group, self, change)
  end
end

local function count_leased(group, self, change)
  if self.lane or group.limits_leases then
    require('tenants').count_leased(group, self.lane, change)
  end
end

-- `count` messages that share `self` leave its stage.
local function leave(group, self, count, stays_leased)
  group.is_changed = true
  if self.stage == open.LEASED then
    if not stays_leased then count_leased(group, self, -count) end
    local counter = 'n' .. self.timer
    local left = state:get(counter) - count
    group.leased = group.leased - count
    state:set(counter, left > 0 and left)
    if left == 0 then
      state:set('l' .. self.timer, false)
      queues:set(timer_entry(group, self.at, self.timer), false)
    end
  elseif self.stage then
    count_queued(group, self, -1)
  end
end

-- `serials` are joined in one string.
local function join(group, timer, serials)
  local count, pending = #serials / position.SERIAL_BYTES, state:changes()
  table.insert(timer.serials, serials)
  pending[timer.counter] = (pending[timer.counter] or 0) + count
  group.leased, group.is_changed = group.leased + count, true
end

function open.new(message)
  return {
    position = message.position, attempt = 0, next_attempt = 1, lane = record.lane(message),
    size = message.size,
  }
end

-- The result may be shared with other messages, and lack its `position`: it must not be changed.
function open.peek(group, serial)
  local stored = state:get(group.open_prefix .. serial)
  return stored and decode_shared(stored)
end

function open.load(group, serial)
  local stored = state:get(group.open_prefix .. serial)
  local self = stored and decode(stored)
  if not self then return nil end
  if self.stage == open.LEASED and not self.began then self.began = self.since end
  -- A plain lease has neither a position nor a size, and format 1 kept no size.
  if not self.size then
    local message = record.load(serial)
    self.position = self.position or message and message.position or position.at(0) .. serial
    self.size = message and message.size
  end
  shard.spend(1 + #stored / 4096)
  return self
end

function open.error(group, serial, self)
  return self.error or self.has_error_apart and state:get(error_field(group, serial)) or false
end

-- Call this before the message enters its next stage, which stores it.
function open.set_error(group, serial, self, text)
  local is_long = #text > INLINE_ERROR_BYTES
  if is_long or self.has_error_apart then
    state:set(error_field(group, serial), is_long and text)
    self.has_error_apart = is_long or nil
  end
  self.error = not is_long and text or nil
end

function open.prefetch(group, serials)
  state:prefetch(fields_of(group, serials))
end

-- For any stage but `LEASED`.
function open.enter(group, serial, self, stage, at)
  leave(group, self, 1)
  self.stage, self.at, self.since, self.timer = stage, at, shard.now, nil
  count_queued(group, self, 1)
  state:set(group.open_prefix .. serial, encode(self))
end

-- Moves a repeat into its lane or out of it, which changes none of its times.
function open.restage(group, serial, self, stage)
  leave(group, self, 1)
  self.stage = stage
  count_queued(group, self, 1)
  state:set(group.open_prefix .. serial, encode(self))
end

function open.remove(group, serial, self)
  leave(group, self, 1)
  state:set(group.open_prefix .. serial, false)
  if self.has_error_apart then state:set(error_field(group, serial), false) end
end

-- `id` is given by a node that may have to take the leases back without having seen them.
function open.start_timer(group, until_at, id)
  id = id or shard.next_serial()
  local timer = { group = group, id = id, counter = 'n' .. id, until_at = until_at, serials = {} }
  timers[#timers + 1] = timer
  return timer
end

function open.lease(group, serial, self, timer)
  if self.stage ~= open.LEASED then count_leased(group, self, 1) end
  leave(group, self, 1, true)
  self.stage, self.at, self.since, self.timer = open.LEASED, timer.until_at, shard.now, timer.id
  join(group, timer, serial)
  state:set(group.open_prefix .. serial, encode(self))
end

-- Leases messages that were not open and hold no key.
function open.lease_plain(group, serials, timer)
  if #serials == 0 then return end
  local fields = fields_of(group, serials)
  local shared = encode({
    stage = open.LEASED, at = timer.until_at, since = shard.now, attempt = 1, next_attempt = 1,
    receipt = timer.id, timer = timer.id,
  })
  -- A replay may have removed their seals, which must not undo this.
  for index = 1, state.pending and #fields or 0 do state.pending[fields[index]] = nil end
  state:put_all(fields, shared)
  join(group, timer, table.concat(serials))
end

-- Seals the messages that are still as `lease_plain` left them with these leases. No receipt may
-- come twice. Gives the indexes of the others.
function open.finish_plain(group, serials, leases, seal)
  local fields, others, counts, count = fields_of(group, serials), {}, {}, 0
  local values, sealed, finished = state:fetch(fields), buffer.list(#fields), buffer.list(#fields)
  for index = 1, #fields do
    local self = values[index] and decode_shared(values[index])
    if self and not self.position and self.receipt == leases[index] then
      count, counts[self] = count + 1, (counts[self] or 0) + 1
      sealed[count], finished[count] = fields[index], serials[index]
    else
      others[#others + 1] = index
    end
  end
  state:put_all(sealed, seal)
  for self, number in pairs(counts) do leave(group, self, number) end
  require('finished').note_all(finished)
  return others
end

-- The bounds of the entries of one stage, or of those among them whose time has come by `time`.
function open.queue(group, stage, time)
  local start = group.prefix .. stage
  return start, start .. (time and position.at(time + 1) or position.PAST_LAST)
end

function open.list(group, stage, limit, time)
  local from, to = open.queue(group, stage, time)
  return queues:range(from, to, limit)
end

-- The time of the first entry of a stage that is ordered by time.
function open.first_time(group, stage)
  local entry = open.list(group, stage, 1)[1]
  return entry and position.time(entry, #group.prefix + #stage)
end

-- Calls `visit(serial, open)` for each message that is leased under a timer.
function open.visit_timer(group, id, visit)
  local listed, serials, held, unlocated = state:get('l' .. id) or '', {}, {}, {}
  for start = 1, #listed, position.SERIAL_BYTES do
    serials[#serials + 1] = listed:sub(start, start + position.SERIAL_BYTES - 1)
  end
  shard.spend(#serials / 4)
  open.prefetch(group, serials)
  for _, serial in ipairs(serials) do
    local self = open.peek(group, serial)
    if self and self.timer == id then
      held[#held + 1] = serial
      if not self.position then unlocated[#unlocated + 1] = serial end
    end
  end
  shard.messages:prefetch(unlocated)
  for _, serial in ipairs(held) do
    -- One call may have extended the same lease twice, and so listed it twice.
    local self = open.load(group, serial)
    if self and self.timer == id then visit(serial, self) end
  end
end

-- Calls `visit(serial, open)` for each message that a queue entry stands for.
function open.visit(group, entry, visit)
  local last = position.serial(entry)
  if entry:sub(#group.prefix + 1, #group.prefix + 1) == open.LEASED then
    return open.visit_timer(group, last, visit)
  end
  return visit(last, open.load(group, last))
end

table.insert(shard.savers, function()
  for _, timer in ipairs(timers) do
    if #timer.serials > 0 and state:get(timer.counter) then
      state:set('l' .. timer.id, table.concat(timer.serials))
      queues:add(timer_entry(timer.group, timer.until_at, timer.id))
    end
  end
end)

return open
