-- Reading stored messages. `record.rs` describes their bytes.

local position = require('position')
local shard = require('shard')

local UP_TO_TAG = '>i8i8i8I4I4BI4c0I4c0'
local DUE_BYTES, BEFORE_SIZES = 8, 24
local IS_LABEL =
  { [rust.EXTRAS_PRIORITY] = true, [rust.EXTRAS_TENANT] = true, [rust.EXTRAS_ORDER_KEY] = true }
local NO_LABELS = {}

local record = {}
local messages = shard.messages

local function has(flags, flag)
  return flags % (flag + flag) >= flag
end

-- Reads what a node sent, which a stored record has from `start` on.
function record.parse(text, start)
  local due_at, created_at, expires_ms, size, body_bytes, flags, key, tag, payload_start =
    struct.unpack(UP_TO_TAG, text, start)
  -- A draft adds three fields to these, and a 17th would have Lua make the table again.
  local message = {
    text = text, start = start, payload_start = payload_start, position = false, serial = false,
    due_at = due_at, created_at = created_at, size = size, body_bytes = body_bytes, flags = flags,
    expires_ms = has(flags, rust.EXPIRES) and expires_ms,
    key = has(flags, rust.HAS_KEY) and key,
    tag = has(flags, rust.HAS_TAG) and tag,
  }
  if has(flags, rust.HAS_NOTES) then
    message.notes, message.payload_start = struct.unpack('>I2c0', text, payload_start)
  end
  return message
end

-- Brings the text up to the message's due time, sizes and notes, and cuts bytes off its end.
function record.rewrite(message, cut_bytes)
  local text, key, tag, notes = message.text, message.key or '', message.tag or '', message.notes
  if not has(message.flags, rust.HAS_NOTES) then message.flags = message.flags + rust.HAS_NOTES end
  local head = struct.pack('>i8c16I4I4BI4c0I4c0I2c0', message.due_at,
    text:sub(message.start + DUE_BYTES, message.start + BEFORE_SIZES - 1),
    message.size, message.body_bytes, message.flags, #key, key, #tag, tag, #notes, notes)
  message.text = head .. text:sub(message.payload_start, #text - (cut_bytes or 0))
  message.start, message.payload_start = 1, #head + 1
end

-- The fields that come first in the extras, by letter: see `content.rs` in `laterq_core`.
local function read_labels(message)
  local text, at = message.text, message.payload_start
  if text:byte(at) ~= rust.EXTRAS_LONG then return NO_LABELS end
  local labels, length = {}
  length, at = struct.unpack('>I4', text, at + 2)
  local stop = at + length
  while at < stop and IS_LABEL[text:sub(at, at)] do
    local letter, weight = text:sub(at, at), 1
    length = 0
    repeat
      at = at + 1
      length, weight = length + text:byte(at) % 128 * weight, weight * 128
    until text:byte(at) < 128
    labels[letter], at = text:sub(at + 1, at + length), at + length + 1
  end
  return labels
end

function record.has_lane(message)
  return has(message.flags, rust.HAS_LANE)
end

-- Its name as `tenants.lua` describes it, unless the message is plain.
function record.lane(message)
  if not record.has_lane(message) then return nil end
  local labels = read_labels(message)
  local priority = (labels[rust.EXTRAS_PRIORITY] or '\0'):byte()
  return string.format('%d', rust.MAX_PRIORITY - priority) .. (labels[rust.EXTRAS_TENANT] or '')
end

function record.ordering_key(message)
  return read_labels(message)[rust.EXTRAS_ORDER_KEY] or message.key
end

-- What a stored record has before the part that a node sent: nothing, if it is *bare*.
function record.head(message, at)
  local is_bare = not message.is_cancelled and #at == position.SHORTEST_BYTES
    and position.time(at) == message.due_at
  return is_bare and '' or string.char(message.is_cancelled and 1 or 0, #at) .. at
end

-- Counts the first of the stored records, up to `most` and to `room` bytes, that neither expire nor
-- have a separate body. Also gives their size.
function record.count_plain(texts, most, room)
  local read, byte, bytes = struct.unpack, string.byte, 0
  most = math.min(most, #texts)
  for index = 1, most do
    local text = texts[index]
    if not text then return index - 1, bytes end
    local at_bytes = byte(text, 2)
    local size, body_bytes, flags =
      read('>I4I4B', text, BEFORE_SIZES + (at_bytes == 0 and 1 or 3 + at_bytes))
    if flags % rust.HAS_NOTES >= rust.EXPIRES or body_bytes > rust.INLINE_BODY_BYTES
      or bytes + size > room then
      return index - 1, bytes
    end
    bytes = bytes + size
  end
  return most, bytes
end

-- `text` is the stored record, if that has been read already. Even a message that is listed may
-- have none, if Redis has evicted it.
function record.load(serial, text)
  text = text or messages:get(serial)
  if not text then return nil end
  local cancelled, at, start = struct.unpack('>BBc0', text)
  local message = record.parse(text, at == '' and 1 or start)
  message.position = at == '' and position.at(message.due_at) .. serial or at
  message.serial, message.is_cancelled = serial, cancelled == 1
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
