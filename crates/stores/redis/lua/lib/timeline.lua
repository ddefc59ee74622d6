-- Adding, moving and removing a shard's messages, and letting them fall due.

local key_index = require('key_index')
local position = require('position')
local record = require('record')
local shard = require('shard')

local STEP = 500
-- Within the part of a record that a node sends.
local DUE_BYTES, SIZES_BYTES = 8, 8

local timeline = {}
local messages, positions = shard.messages, shard.timeline
local earliest_due = math.huge

local function fields_of(message)
  return message.start == 1 and message.text or message.text:sub(message.start)
end

local function store(message, at, fields)
  local head = string.char(message.is_cancelled and 1 or 0, #at) .. at
  message.position, message.text, message.start, message.payload_start =
    at, head .. fields, #head + 1, message.payload_start - message.start + #head + 1
  messages:set(message.serial, message.text)
  if message.key then key_index.add(message.key, at) end
  if not message.is_cancelled then positions:add(at) end
end

local function unlist(message)
  if message.key then key_index.remove(message) end
  if not message.is_cancelled then positions:set(message.position, false) end
end

local function drop_body(message)
  local field = record.body_field(message)
  if field then messages:set(field, false) end
  return field
end

local function end_of_due(message)
  local order = message.position and shard.next_serial() or ''
  return position.at(shard.meta.watermark) .. order .. message.serial
end

local function position_for(message)
  local due_at, meta = message.due_at, shard.meta
  timeline.note_due(due_at)
  if due_at > meta.watermark then return position.at(due_at) .. message.serial end
  if due_at <= shard.now then return end_of_due(message) end
  -- The stored name of "has overtaken messages".
  meta.has_aside = true
  return shard.frontier() .. position.at(due_at) .. message.serial
end

-- Brings the timeline up to the present. Returns false if that takes another call.
function timeline.catch_up()
  local meta, now = shard.meta, shard.now
  if meta.has_aside then
    local frontier, step = shard.frontier(), shard.step(STEP)
    local due = positions:range(frontier, frontier .. position.at(now + 1), step)
    for index, serial in ipairs(record.prefetch(due)) do
      local message = record.load(serial)
      if message then
        unlist(message)
        store(message, end_of_due(message), fields_of(message))
      else
        positions:set(due[index], false)
      end
    end
    if #due == step then return false end
    meta.has_aside = now < meta.watermark
  end
  if now > meta.watermark then
    -- What has been shown as due must stay due, even if the clock is put back.
    shard.must_save = shard.must_save
      or positions:size(shard.frontier(), position.frontier_at(now)) > 0
    meta.watermark = now
  end
  return true
end

-- Call this before adding or moving messages, to wake the polls that would sleep too long.
function timeline.watch()
  local frontier = shard.frontier()
  local first = positions:range(frontier, position.PAST_LAST, 1)[1]
  -- A group that starts in the future sleeps through the first scheduled message.
  local polls_wake_at = first and not position.precedes(frontier, shard.meta.latest_start)
    and position.due_time(first) or math.huge
  table.insert(shard.savers, function()
    if earliest_due < polls_wake_at then shard.wake(math.max(earliest_due, shard.now)) end
  end)
end

function timeline.note_due(due_at)
  if due_at < earliest_due then earliest_due = due_at end
end

function timeline.add(message, serial, body)
  message.serial = serial
  shard.note_width(#message.text)
  store(message, position_for(message), message.text)
  local field = record.body_field(message)
  if field then messages:set(field, body) end
end

function timeline.move(message, due_at)
  unlist(message)
  message.due_at = due_at
  local fields = struct.pack('>i8', due_at) .. message.text:sub(message.start + DUE_BYTES)
  store(message, position_for(message), fields)
end

function timeline.cancel(message)
  unlist(message)
  local text, sizes_at = message.text, message.start + record.BEFORE_SIZES
  local inline_bytes = drop_body(message) and 0 or message.body_bytes
  local fields = text:sub(message.start, sizes_at - 1)
    .. struct.pack('>I4I4', message.size - message.body_bytes, 0)
    .. text:sub(sizes_at + SIZES_BYTES, #text - inline_bytes)
  message.is_cancelled = true
  store(message, position.at(message.due_at) .. message.serial, fields)
  shard.note_finished(message.serial)
end

function timeline.remove(message)
  unlist(message)
  drop_body(message)
  messages:set(message.serial, false)
end

return timeline
