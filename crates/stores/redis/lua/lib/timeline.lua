-- Adding, moving and removing a shard's messages.

local key_index = require('key_index')
local notes = require('notes')
local position = require('position')
local record = require('record')
local shard = require('shard')
local watch = require('watch')

local STEP = 500

local timeline = {}
local messages, positions = shard.messages, shard.timeline

local function store(message, at)
  local fields = message.start == 1 and message.text or message.text:sub(message.start)
  local head = record.head(message, at)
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

function timeline.position_for(message)
  local due_at, meta = message.due_at, shard.meta
  watch.note_due(due_at)
  if due_at > meta.watermark then return position.at(due_at) .. message.serial end
  if due_at <= shard.now then return end_of_due(message) end
  -- The stored name of "has overtaken messages".
  meta.has_aside = true
  return shard.frontier() .. position.at(due_at) .. message.serial
end

-- Brings the overtaken messages whose time has come to the end of the due ones. Returns false if
-- that takes another call.
function timeline.admit_overtaken()
  local frontier, step = shard.frontier(), shard.step(STEP)
  local due = positions:range(frontier, frontier .. position.at(shard.now + 1), step)
  for index, serial in ipairs(record.prefetch(due)) do
    local message = record.load(serial)
    if message then
      unlist(message)
      store(message, end_of_due(message))
    else
      positions:set(due[index], false)
    end
  end
  return #due < step
end

-- `at` is its position, unless its due time decides that.
function timeline.add(message, serial, body, at)
  message.serial = serial
  shard.note_width(#message.text)
  if record.has_lane(message) then shard.meta.has_lanes = true end
  store(message, at or timeline.position_for(message))
  local field = record.body_field(message)
  if field then messages:set(field, body) end
end

-- Adds the next message of a dump, which joined the timeline or was cancelled `at` that time.
function timeline.restore(message, serial, body, state, at)
  local meta = shard.meta
  if state == rust.MessageState.Cancelled then
    message.is_cancelled = true
    shard.finished:set(serial, string.format('%d', at))
    return timeline.add(message, serial, body, position.at(message.due_at) .. serial)
  end
  if state == rust.MessageState.Scheduled then
    if message.due_at > shard.now then return timeline.add(message, serial, body) end
    at = message.due_at
  end
  at = math.max(at, meta.last_restored and position.time(meta.last_restored) or 0)
  -- The other store's clock has been there, so it stays too late.
  meta.watermark = math.max(meta.watermark, at)
  timeline.add(message, serial, body, position.at(at) .. serial)
end

-- This and the next take the event that tells of it.
function timeline.move(message, due_at, marks, event)
  unlist(message)
  message.due_at = due_at
  notes.add_event(message, event, marks)
  record.rewrite(message)
  shard.note_width(#message.text)
  store(message, timeline.position_for(message))
end

function timeline.cancel(message, event)
  unlist(message)
  local inline_bytes = drop_body(message) and 0 or message.body_bytes
  message.size, message.body_bytes = message.size - message.body_bytes, 0
  message.is_cancelled = true
  notes.add_event(message, event, notes.UNMARKED)
  record.rewrite(message, inline_bytes)
  store(message, position.at(message.due_at) .. message.serial)
  shard.note_finished(message.serial)
end

function timeline.remove(message)
  unlist(message)
  drop_body(message)
  messages:set(message.serial, false)
  local id = notes.foreign_id(message)
  if id then shard.state:set(notes.alias_field(id), false) end
end

return timeline
