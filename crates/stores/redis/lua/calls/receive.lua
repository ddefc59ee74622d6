-- Leases what is ready: repeats first, then messages from the line.
--
-- With `is_strict` it takes no message that would exceed `room` bytes; otherwise the last one may.
-- With `is_paced` the caller has seen to the rate.

local delivery = require('delivery')
local groups = require('group')
local open = require('open')
local place = require('place')
local ready = require('ready')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local STEP = 250
-- How soon a group that holds all the leases it may is asked again.
local FULL_PAUSE_MS = 100

local Batch = {}
Batch.__index = Batch

function Batch:is_full()
  return #self.records >= self.max or self.bytes >= self.room or self.is_closed or shard.is_tired()
end

function Batch:fits(message)
  self.is_closed = self.is_strict and self.bytes + message.size > self.room
  return not self.is_closed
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

function Batch:take_repeats()
  local group = self.group
  while not self:is_full() do
    local limit = math.min(self.max - #self.records, STEP)
    local entries = open.list(group, open.REPEAT, limit, shard.now)
    if #entries == 0 then return end
    local serials = record.prefetch(entries)
    open.prefetch(group, serials)
    for _, serial in ipairs(serials) do
      local message, held = record.load(serial), open.load(group, serial)
      if self:is_full() or not self:fits(message) then return end
      if held.is_ageless or not is_expired(message) then
        table.insert(self.repeats, { held.at, held.next_attempt })
        self:lease(message, held)
      elseif delivery.bury(group, serial, held, delivery.EXPIRED, shard.now) then
        -- The heir of its key may stand before the other entries.
        break
      end
    end
  end
end

-- Whether the group takes the message up; it passes over the others.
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
  local expired = is_expired(message)
  if not expired and not (self.is_ordered and message.key) then
    table.insert(self.plain, serial)
    return self:add(message)
  end
  local held = open.new(message)
  if not delivery.ask_for_key(group, serial, held, message.key) then return end
  if expired then return delivery.bury(group, serial, held, delivery.EXPIRED, shard.now) end
  self:lease(message, held)
end

-- Takes the first of `texts` while they need no more than a look at their size. Gives their number.
function Batch:take_plain(serials, texts)
  local records, plain, bytes, count = self.records, self.plain, self.bytes, 0
  for index = 1, math.min(#texts, self.max - #records) do
    local size = record.size_if_plain(texts[index])
    if not size or bytes + size >= self.room then break end
    records[#records + 1], plain[#plain + 1] = texts[index], serials[index]
    bytes, count = bytes + size, index
  end
  self.bytes = bytes
  shard.spend(count)
  return count
end

-- Gives how many of the places it has passed.
function Batch:pass(places)
  local group, serials = self.group, place.serials(places)
  local texts = shard.messages:fetch(serials)
  -- Only a replay can come to a message that is open already.
  local is_replay = place.precedes(group.cursor, group.furthest)
  if is_replay then open.prefetch(group, serials) end
  local is_choosy = is_replay or self.tags or self.is_ordered
  for index = 1 + (is_choosy and 0 or self:take_plain(serials, texts)), #serials do
    local message = not self:is_full() and record.load(serials[index], texts[index])
    if not message or not self:fits(message) then return index - 1 end
    if self:wants(message, is_replay) then self:take_up(message) end
  end
  return #serials
end

function Batch:take_from_line()
  local group, all_passed = self.group, 0
  while not self:is_full() do
    -- The more it has had to pass over, the further it looks ahead.
    local limit = math.min(math.max(self.max, all_passed) - #self.records, STEP)
    local places = ready.ahead(group, limit)
    local passed = self:pass(places)
    if passed > 0 then group.cursor, group.is_changed = place.after(places[passed]), true end
    if #places < limit then break end
    all_passed = all_passed + passed
  end
  open.lease_plain(group, self.plain, self.timer)
end

local function as_set(list)
  local set = {}
  for _, item in ipairs(list) do set[item] = true end
  return set
end

return serve_group(function(group, max, lease_ms, room, is_strict, is_paced, most_leases)
  local function nothing(next_at)
    return { '', 0, next_at, {}, {}, {} }
  end
  if group.is_paused then return nothing(false) end
  local rules = groups.rules(group)
  local has_rate = rules.rate and is_paced == '0'
  max = math.min(max, most_leases - group.leased)
  if max <= 0 then return nothing(shard.for_nodes(shard.now + FULL_PAUSE_MS)) end
  if has_rate then
    local allowance, next_at = ready.allowance(group)
    if allowance == 0 then return nothing(next_at) end
    max = math.min(max, allowance)
  end

  local batch = setmetatable({
    group = group, max = max, room = tonumber(room), is_strict = is_strict == '1',
    tags = rules.tags and as_set(rules.tags), is_ordered = rules.ordered,
    timer = open.start_timer(group, shard.after(tonumber(lease_ms) or rules.lease_ms)),
    bytes = 0, is_closed = false, repeats = {}, records = {}, bodies = {}, plain = {},
  }, Batch)
  batch:take_repeats()
  batch:take_from_line()
  if #batch.records == 0 then return nothing(ready.next_at(group)) end
  if has_rate then ready.spend(group, #batch.records) end
  return { batch.timer.id, batch.timer.until_at, false, batch.repeats, batch.records, batch.bodies }
end)
