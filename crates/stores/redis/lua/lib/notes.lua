-- What a record tells beyond what was published: see `record.rs`. Most records have no notes.

local NOTES = '>i8I5I5Bc0'
local WITH_EVENTS = NOTES .. 'c0'

local notes = { UNMARKED = { given = 0, of_crowd = 0 } }

function notes.read(message)
  local text = message.notes
  if not text then
    return { chain = message.created_at, marks = notes.UNMARKED, id = '', events = '' }
  end
  local chain, given, of_crowd, id, events_start = struct.unpack(NOTES, text)
  local marks = { given = given, of_crowd = of_crowd }
  return { chain = chain, marks = marks, id = id, events = text:sub(events_start) }
end

-- They are stored once the record is rewritten.
function notes.write(message, chain, marks, id, events)
  message.notes = struct.pack(WITH_EVENTS, chain, marks.given, marks.of_crowd, #id, id, events)
end

function notes.has_mark(message, marks)
  return marks.given > 0 and notes.read(message).marks.given == marks.given
    or marks.of_crowd > 0 and notes.read(message).marks.of_crowd == marks.of_crowd
end

-- Also replaces the marks, but keeps a caller's if none is given.
function notes.add_event(message, event, marks)
  if not message.notes then return notes.write(message, message.created_at, marks, '', event) end
  local old = notes.read(message)
  if marks.given == 0 then marks = { given = old.marks.given, of_crowd = marks.of_crowd } end
  notes.write(message, old.chain, marks, old.id, require('events').append(old.events, event))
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
