-- Reading stored messages. `record.rs` describes their bytes.

local position = require('position')
local shard = require('shard')

local UP_TO_KEY = '>i8i8i8I4I4BI4c0'
local UP_TO_TAG = UP_TO_KEY .. 'I4c0'
local BEFORE_SIZES = 24

local record = { UP_TO_KEY = UP_TO_KEY, BEFORE_SIZES = BEFORE_SIZES }
local messages = shard.messages

local function has(flags, flag)
  return flags % (flag + flag) >= flag
end

-- Reads what a node sent, which a stored record has from `start` on.
function record.parse(text, start)
  local due_at, _, expires_ms, size, body_bytes, flags, key, tag, payload_start =
    struct.unpack(UP_TO_TAG, text, start)
  return {
    text = text, start = start, payload_start = payload_start, position = false, serial = false,
    due_at = due_at, size = size, body_bytes = body_bytes,
    expires_ms = has(flags, rust.EXPIRES) and expires_ms,
    key = has(flags, rust.HAS_KEY) and key,
    tag = has(flags, rust.HAS_TAG) and tag,
    is_cancelled = false,
  }
end

-- The size of a stored message that neither expires nor has a separate body.
function record.size_if_plain(text)
  local size, body_bytes, flags = struct.unpack('>I4I4B', text, 3 + text:byte(2) + BEFORE_SIZES)
  return flags < rust.EXPIRES and body_bytes <= rust.INLINE_BODY_BYTES and size
end

-- `text` is the stored record, if that has been read already. Even a message that is listed may
-- have none, if Redis has evicted it.
function record.load(serial, text)
  text = text or messages:get(serial)
  if not text then return nil end
  local cancelled, at, start = struct.unpack('>BBc0', text)
  local message = record.parse(text, start)
  message.position, message.serial, message.is_cancelled = at, serial, cancelled == 1
  shard.work = shard.work + 1 + #text / rust.INLINE_BODY_BYTES
  return message
end

-- Gives the serials at the ends of `members`, and reads their records in one command.
function record.prefetch(members)
  local serials = position.serials(members)
  messages:prefetch(serials)
  return serials
end

-- A long body has a field of its own, so that a batch of records stays small.
function record.has_body_apart(message)
  return message.body_bytes > rust.INLINE_BODY_BYTES
end

function record.body_field(message)
  return record.has_body_apart(message) and message.serial .. '+'
end

function record.body(message)
  local field = record.body_field(message)
  return field and messages:get(field)
end

return record
