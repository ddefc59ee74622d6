-- Leases what is ready: repeats first, then messages from the timeline.
--
-- It stops at the first message that would exceed `room` bytes, and gives that one's size.
-- With `is_paced` the caller has seen to the rate.

local delivery = require('delivery')
local groups = require('group')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local STEP = 250

local Batch = {}
Batch.__index = Batch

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
  if record.has_body_apart(message) then table.insert(self.bodies, record.body(message)) end
end

function Batch:lease(message, held)
  held.attempt, held.receipt = held.next_attempt, self.timer.id
  open.lease(self.group, message.serial, held, self.timer)
  self:add(message)
end

local function is_expired(message)
  return message.expires_ms and shard.now > message.due_at + message.expires_ms
end

-- Returns whether that made another message ready.
local function expire(group, serial, held)
  return delivery.make_dead(group, serial, held, rust.DeadReason.Expired, shard.now)
end

function Batch:take_repeats()
  local group = self.group
  while not self:is_full() do
    local limit = math.min(self.max - #self.records, shard.step(STEP))
    local entries = open.list(group, open.REPEAT, limit, shard.now)
    if #entries == 0 then return end
    local serials = record.prefetch(entries)
    open.prefetch(group, serials)
    for _, serial in ipairs(serials) do
      local message, held = record.load(serial), open.load(group, serial)
      if self:is_full() then return end
      if not message then
        delivery.forget(group, serial, held)
      elseif held.never_expires or not is_expired(message) then
        if not self:fits(message) then return end
        table.insert(self.repeats, { held.at, held.next_attempt })
        self:lease(message, held)
      elseif expire(group, serial, held) then
        -- The next message of its key may stand before the other entries.
        break
      end
    end
  end
end

-- Whether the group takes the message up; it skips the others.
function Batch:wants(message, is_replay)
  local group, serial = self.group, message.serial
  local held = is_replay and open.peek(group, serial)
  if held and held.stage ~= open.DONE then return false end
  if held then open.remove(group, serial, held) end
  if held or self.tags and not self.tags[message.tag] then
    shard.note_finished(serial)
    return false
  end
  return true
end

function Batch:take_up(message)
  local group, serial = self.group, message.serial
  local expired, needs_key = is_expired(message), self.is_ordered and message.key
  local goes_out = not expired and not (needs_key and delivery.is_key_held(group, message.key))
  if goes_out and not self:fits(message) then return end
  if goes_out and not needs_key then
    table.insert(self.plain, serial)
    return self:add(message)
  end
  local held = open.new(message)
  if not delivery.ask_for_key(group, serial, held, message.key) then return end
  if expired then return expire(group, serial, held) end
  self:lease(message, held)
end

-- Takes the first of `texts` while they need no more than a look at their size. Gives their number.
function Batch:take_plain(serials, texts)
  local records, plain, bytes, count = self.records, self.plain, self.bytes, 0
  for index = 1, math.min(#texts, self.max - #records) do
    local size = texts[index] and record.size_if_plain(texts[index])
    if not size or bytes + size > self.room then break end
    records[#records + 1], plain[#plain + 1] = texts[index], serials[index]
    bytes, count = bytes + size, index
  end
  self.bytes = bytes
  shard.spend(count)
  return count
end

-- Gives how many of the positions the cursor can advance over.
function Batch:advance(positions)
  local group, serials = self.group, position.serials(positions)
  local texts = shard.messages:fetch(serials)
  -- Only a replay can come to a message that is open already.
  local is_replay = position.precedes(group.cursor, group.furthest)
  if is_replay then open.prefetch(group, serials) end
  local reads_each = is_replay or self.tags or self.is_ordered
  for index = 1 + (reads_each and 0 or self:take_plain(serials, texts)), #serials do
    if self:is_full() then return index - 1 end
    local message = record.load(serials[index], texts[index])
    if not message then
      shard.timeline:set(positions[index], false)
      shard.spend(1)
    elseif self:wants(message, is_replay) then
      self:take_up(message)
    end
    if self.unfit_bytes then return index - 1 end
  end
  return #serials
end

function Batch:take_from_timeline()
  local group, all_advanced = self.group, 0
  while not self:is_full() do
    -- The more it has had to skip, the further it looks ahead.
    local limit = math.min(math.max(self.max, all_advanced) - #self.records, shard.step(STEP))
    local positions = ready.ahead(group, limit)
    local advanced = self:advance(positions)
    if advanced > 0 then
      group.cursor, group.is_changed = position.after(positions[advanced]), true
    end
    if #positions < limit then break end
    all_advanced = all_advanced + advanced
  end
  open.lease_plain(group, self.plain, self.timer)
end

local function as_set(list)
  local set = {}
  for _, item in ipairs(list) do set[item] = true end
  return set
end

return serve_group(function(group, max, lease_ms, room, lease, is_paced)
  local function nothing(next_at, unfit_bytes)
    return { unfit_bytes or false, 0, next_at, {}, {}, {} }
  end
  if group.is_paused then return nothing(false) end
  local rules = groups.rules(group)
  local has_rate = rules.rate and is_paced == '0'
  max = math.min(max, rust.MAX_LEASES_PER_GROUP - group.leased)
  if max <= 0 then return nothing(shard.for_nodes(shard.now + rust.FULL_GROUP_PAUSE_MS)) end
  if has_rate then
    local allowance, next_at = ready.allowance(group)
    if allowance == 0 then return nothing(next_at) end
    max = math.min(max, allowance)
  end

  local batch = setmetatable({
    group = group, max = max, room = tonumber(room),
    tags = rules.tags and as_set(rules.tags), is_ordered = rules.ordered,
    timer = open.start_timer(group, shard.after(tonumber(lease_ms) or rules.lease_ms), lease),
    bytes = 0, unfit_bytes = false, repeats = {}, records = {}, bodies = {}, plain = {},
  }, Batch)
  batch:take_repeats()
  batch:take_from_timeline()
  if #batch.records == 0 then return nothing(ready.next_at(group), batch.unfit_bytes) end
  if has_rate then ready.spend(group, #batch.records) end
  return {
    batch.unfit_bytes, batch.timer.until_at, false, batch.repeats, batch.records, batch.bodies,
  }
end)
