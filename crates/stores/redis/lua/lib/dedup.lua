-- What is remembered of a `dedup_id`: its answer, or a pointer to another shard. See `trails.rs`.

local notes = require('notes')
local shard = require('shard')

local ANSWER, POINTER = '>i8c7i8', '>i8BI2'
local POINTER_BYTES = 11

local dedup = { NO_SERIAL = string.rep('\0', rust.SERIAL_BYTES) }

function dedup.store(field, created_at, value)
  shard.dedup:set(field, value)
  shard.dedup_times:set(field, string.format('%d', created_at))
  shard.need_upkeep(created_at + shard.meta.dedup_window_ms)
end

function dedup.forget(field)
  shard.dedup:set(field, false)
  shard.dedup_times:set(field, false)
end

-- An answer has an `id` if the message is known by another than its serial here.
function dedup.answer_of(message)
  return { serial = message.serial, due_at = message.due_at, id = notes.foreign_id(message) }
end

function dedup.pack_answer(outcome, answer)
  local id = answer.id or ''
  return struct.pack('>Bc7i8Bc0', outcome, answer.serial, answer.due_at, #id, id)
end

-- Gives the answer, or else a pointer that is newer than the `hop` that led here.
function dedup.recall(field, hop)
  local stored = shard.dedup:get(field)
  if not stored or shard.now >= struct.unpack('>i8', stored) + shard.meta.dedup_window_ms then
    return nil
  end
  if #stored == POINTER_BYTES then
    local created_at, to, number = struct.unpack(POINTER, stored)
    return nil, number > hop and { created_at = created_at, to = to, hop = number }
  end
  local created_at, serial, due_at, id_start = struct.unpack(ANSWER, stored)
  return { created_at = created_at, serial = serial, due_at = due_at, id = stored:sub(id_start) }
end

function dedup.remember(field, created_at, answer)
  local head = struct.pack(ANSWER, created_at, answer.serial, answer.due_at)
  dedup.store(field, created_at, answer.id and head .. answer.id or head)
end

function dedup.point(field, created_at, pointer)
  dedup.store(field, created_at, struct.pack(POINTER, created_at, pointer.to, pointer.hop))
end

return dedup
