-- What a record tells beyond what was published: see `record.rs`. Most records have no notes.

local NOTES = '>i8I6Bc0'
local WITH_EVENTS = NOTES .. 'c0'

local notes = {}

function notes.read(message)
  local text = message.notes
  if not text then return { chain = message.created_at, mark = 0, id = '', events = '' } end
  local chain, mark, id, events_start = struct.unpack(NOTES, text)
  return { chain = chain, mark = mark, id = id, events = text:sub(events_start) }
end

-- They are stored once the record is rewritten.
function notes.write(message, chain, mark, id, events)
  message.notes = struct.pack(WITH_EVENTS, chain, mark, #id, id, events)
end

-- Also replaces the mark.
function notes.add_event(message, event, mark)
  if not message.notes then return notes.write(message, message.created_at, mark, '', event) end
  local old = notes.read(message)
  notes.write(message, old.chain, mark, old.id, require('events').append(old.events, event))
end

-- The id that another store gave the message, if any did.
function notes.foreign_id(message)
  local id = message.notes and notes.read(message).id
  return id ~= '' and id
end

-- Holds the serial of the message with this foreign id.
function notes.alias_field(id)
  return 'i' .. id
end

return notes
