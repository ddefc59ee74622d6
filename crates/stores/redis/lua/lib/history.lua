-- What a group remembers of a message: its events, and why it is done.
--
-- A *seal* takes the place of the message's open state, and holds the ack. So an ack writes no more
-- than it did to remove that state. The events before it have a field of their own.
--
-- Nothing is stored for a message that the group never took up: it was skipped if it lies in one of
-- the group's `skips`, and else filtered.

local events = require('events')
local position = require('position')
local shard = require('shard')

local UNKNOWN = 255
local MOST_SKIPS = 32

local history = {}
local state = shard.state

local function events_field(group, serial)
  return 'h' .. group.prefix .. serial
end

local function stored_events(group, serial)
  return group.has_events and state:get(events_field(group, serial)) or ''
end

local function read_seal(group, serial)
  local stored = state:get(group.open_prefix .. serial)
  if stored and stored:byte() == 0 then return stored:byte(2), stored:sub(3) end
end

function history.store(group, serial, stored)
  state:set(events_field(group, serial), stored)
  group.has_events, group.is_changed = true, true
  shard.spend(#stored / 4096)
end

local function append(group, serial, event)
  history.store(group, serial, events.append(stored_events(group, serial), event))
end

-- Takes what `events.pack` does.
function history.note(group, serial, ...)
  append(group, serial, events.pack(...))
end

function history.seal_of(outcome, event)
  return string.char(0, outcome or UNKNOWN) .. (event or '')
end

function history.ack_seal(by, attempt)
  return history.seal_of(rust.Outcome.Acked,
    events.pack(rust.EventKind.Acked, shard.now, by, attempt))
end

function history.seal(group, serial, seal)
  state:set(group.open_prefix .. serial, seal)
end

-- The time of the ack in the message's seal, if there is one.
function history.acked_at(group, serial)
  local _, event = read_seal(group, serial)
  return event and event ~= '' and events.time(event)
end

-- Makes way for a replay.
function history.unseal(group, serial)
  local outcome, event = read_seal(group, serial)
  if not outcome then return end
  if event ~= '' then append(group, serial, event) end
  state:set(group.open_prefix .. serial, false)
end

function history.prefetch(group, serials)
  if not group.has_events then return end
  local fields = {}
  for index = 1, #serials do fields[index] = events_field(group, serials[index]) end
  state:prefetch(fields)
end

function history.events(group, serial)
  local stored = stored_events(group, serial)
  local _, last = read_seal(group, serial)
  return last and last ~= '' and events.append(stored, last) or stored
end

-- For a message that is done, unless its events tell of an ack or a discard.
function history.outcome(group, message)
  local sealed, skips, at = read_seal(group, message.serial), group.skips, message.position
  if sealed then return sealed ~= UNKNOWN and sealed end
  for index = 1, #skips, 2 do
    if not position.precedes(at, skips[index]) and position.precedes(at, skips[index + 1]) then
      return rust.Outcome.Skipped
    end
  end
  return not position.precedes(at, group.known_from) and rust.Outcome.Filtered
end

-- Call this before the cursor jumps to `to`.
function history.note_jump(group, to)
  local skips = {}
  local function add(from, up_to)
    if not position.precedes(from, up_to) then return end
    if skips[#skips] ~= from then skips[#skips + 1] = from else skips[#skips] = nil end
    skips[#skips + 1] = up_to
  end
  for index = 1, #group.skips, 2 do
    add(group.skips[index], position.earlier(group.skips[index + 1], to))
  end
  add(group.cursor, to)
  group.skips, group.known_from = skips, position.earlier(group.known_from, to)
  if #skips > 2 * MOST_SKIPS then
    group.skips, group.known_from = { unpack(skips, 3) }, position.later(group.known_from, skips[2])
  end
end

-- The message must not be open.
function history.erase(group, serial)
  state:set(group.open_prefix .. serial, false)
  if group.has_events then state:set(events_field(group, serial), false) end
end

return history
