-- What a record tells beyond what was published: see `record.rs`. Most records have no notes.

local NOTES = '>i8I6Bc0'

local notes = {}

function notes.read(message)
  local text = message.notes
  if not text then return { chain = message.created_at, mark = 0, id = '', events = '' } end
  local chain, mark, id, events_start = struct.unpack(NOTES, text)
  return { chain = chain, mark = mark, id = id, events = text:sub(events_start) }
end

-- They are stored once the record is rewritten.
function notes.write(message, self)
  message.notes = struct.pack(NOTES, self.chain, self.mark, #self.id, self.id) .. self.events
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
