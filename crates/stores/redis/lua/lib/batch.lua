-- The messages that one call leases. It stops at the first that would exceed `room` bytes.

local cursor = require('cursor')
local groups = require('group')
local open = require('open')
local record = require('record')
local shard = require('shard')

local Batch = {}
Batch.__index = Batch

function Batch.new(group, max, lease_ms, room, lease)
  local rules = groups.rules(group)
  local until_at = math.min(shard.after(tonumber(lease_ms) or rules.lease_ms),
    shard.now + (rules.timeout_ms or math.huge))
  return setmetatable({
    group = group, max = max, room = tonumber(room),
    timer = open.start_timer(group, until_at, lease),
    bytes = 0, unfit_bytes = false, repeats = {}, serials = {}, records = {}, bodies = {},
    plain = {},
  }, Batch)
end

-- A reply without messages.
function Batch.nothing(next_at, unfit_bytes)
  return { unfit_bytes or false, 0, next_at, {}, '', {}, {} }
end

-- `repeats` has the time, if any, and the attempt of as many of the first records as need it.
function Batch:reply()
  return {
    self.unfit_bytes, self.timer.until_at, false, self.repeats, table.concat(self.serials),
    self.records, self.bodies,
  }
end

function Batch:is_full()
  return #self.records >= self.max or self.unfit_bytes or shard.must_stop()
end

function Batch:fits(message)
  self.unfit_bytes = self.bytes + message.size > self.room and message.size
  return not self.unfit_bytes
end

function Batch:add(message)
  local records = self.records
  records[#records + 1], self.bytes = message.text, self.bytes + message.size
  self.serials[#records] = message.serial
  if record.has_body_apart(message) then table.insert(self.bodies, record.body(message)) end
end

local function extended(list, more, count)
  if not list[1] then return { unpack(more, 1, count) } end
  for index = 1, count do list[#list + 1] = more[index] end
  return list
end

-- Takes the first of the stored records while they need no more than a look at their size. Gives
-- their number.
function Batch:take_plain(serials, texts)
  local count, bytes = record.count_plain(texts, self.max - #self.records, self.room - self.bytes)
  self.records, self.bytes = extended(self.records, texts, count), self.bytes + bytes
  self.serials = extended(self.serials, serials, count)
  self.plain = extended(self.plain, serials, count)
  shard.spend(count)
  return count
end

function Batch:lease(message, held)
  held.attempt, held.receipt, held.began = held.next_attempt, self.timer.id, shard.now
  open.lease(self.group, message.serial, held, self.timer)
  self:add(message)
end

function Batch.is_expired(message)
  return message.expires_ms and shard.now > message.due_at + message.expires_ms
end

-- Returns whether that made another message ready.
function Batch:expire(serial, held)
  local delivery = require('delivery')
  return delivery.make_dead(self.group, serial, held, rust.DeadReason.Expired, shard.now)
end

function Batch:prefetch(serials)
  shard.messages:prefetch(serials)
  open.prefetch(self.group, serials)
end

-- Leases an open message that is ready, unless it is unwanted, has expired or does not fit. Gives
-- its state if it went out, and else whether another message may have been made ready.
function Batch:take_open(serial)
  local message, held = record.load(serial), open.load(self.group, serial)
  if not message then
    require('delivery').forget(self.group, serial, held)
    return nil, true
  end
  if cursor.is_unwanted(self.group, message, held) then
    require('delivery').skip(self.group, serial, held)
    return nil, true
  end
  if not held.never_expires and Batch.is_expired(message) then
    return nil, self:expire(serial, held)
  end
  if not self:fits(message) then return nil, false end
  table.insert(self.repeats, { held.at or false, held.next_attempt })
  self:lease(message, held)
  return held
end

return Batch
