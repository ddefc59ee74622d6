-- Finding messages by the names that a node makes of their ids: see `ids.rs`.

local notes = require('notes')
local record = require('record')
local shard = require('shard')

local names = {}

-- Gives the serial, unless the shard is sure to lack such a message.
function names.serial(name)
  local has_foreign = shard.meta.has_foreign
  if name:byte() ~= 0 then return has_foreign and shard.state:get(notes.alias_field(name)) end
  local serial = name:sub(2)
  -- The serial of a restored message is no id, and may be the foreign id of another.
  local message = has_foreign and record.load(serial)
  return not (message and notes.foreign_id(message)) and serial
end

function names.load(name)
  local serial = names.serial(name)
  return serial and record.load(serial)
end

return names
