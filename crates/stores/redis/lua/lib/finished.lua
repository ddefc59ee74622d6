-- When retentions began. A *note* is a message's serial, or else a *bundle*: a serial of its own,
-- and then those of messages that one call has acked or cancelled.
--
-- A later note replaces a message's own, but not its place in a bundle. So whoever reads a bundle
-- must look for a later note or ack.

local shard = require('shard')

local SERIAL_BYTES = rust.SERIAL_BYTES
local BUNDLE_MESSAGES = 128

local finished = {}
local notes = shard.finished

function finished.note_all(serials)
  for first = 1, #serials, BUNDLE_MESSAGES do
    local last = math.min(first + BUNDLE_MESSAGES - 1, #serials)
    local joined = table.concat(serials, '', first, last)
    shard.note_finished(first == last and joined or shard.next_serial() .. joined)
  end
end

-- Gives a message a note of its own at that time, unless it has a later one.
function finished.note_by(serial, at)
  redis.call('ZADD', notes.key, 'GT', string.format('%d', at), serial)
end

-- Adds a note's messages to a list that holds at most `limit`, but for the first `skipped`. Gives
-- how many of them that has passed, unless it is all.
local function unbundle(note, skipped, serials, limit)
  local start = #note > SERIAL_BYTES and SERIAL_BYTES or 0
  for passed = skipped, (#note - start) / SERIAL_BYTES - 1 do
    if #serials == limit then return passed end
    local offset = start + passed * SERIAL_BYTES
    serials[#serials + 1] = note:sub(offset + 1, offset + SERIAL_BYTES)
  end
end

-- Removes the notes of up to `limit` messages until `time`. Gives those that have no later note of
-- their own.
function finished.take(time, limit)
  local serials, taken, seen = {}, {}, {}
  for _, note in ipairs(notes:up_to(time, limit)) do
    if #serials == limit then break end
    local passed = unbundle(note, 0, serials, limit)
    if passed then
      local rest = note:sub(1, SERIAL_BYTES) .. note:sub((passed + 1) * SERIAL_BYTES + 1)
      notes:set(rest, redis.call('ZSCORE', notes.key, note))
    end
    notes:set(note, false)
  end
  notes:flush()
  for index, at in ipairs(serials[1] and redis.call('ZMSCORE', notes.key, unpack(serials)) or {}) do
    local serial = serials[index]
    if not at and not seen[serial] then taken[#taken + 1], seen[serial] = serial, true end
  end
  return taken
end

-- Lists as `Buffer:after` does. A *place* is a note's first serial, and how many of its messages
-- lie before.
function finished.after(time, place, limit)
  local first, serials, times, places = place:sub(1, SERIAL_BYTES), {}, {}, {}
  -- The bundle of `place` comes again, and may have nothing left.
  local listed, listed_times = notes:after(time, first, limit + 1)
  for index, note in ipairs(listed) do
    local own, before = note:sub(1, SERIAL_BYTES), #serials
    local skipped = own == first and place:byte(SERIAL_BYTES + 1) or 0
    unbundle(note, skipped, serials, limit)
    for at = before + 1, #serials do
      times[at], places[at] = listed_times[index], own .. string.char(skipped + at - before)
    end
  end
  return serials, times, places
end

return finished
