-- The quick way to cancel, for scheduled messages whose records are bare, and have no notes and no
-- separate body, unless their key is listed by tag. It stores what `timeline.cancel` would.

local buffer = require('buffer')
local finished = require('finished')
local key_index = require('key_index')
local notes = require('notes')
local shard = require('shard')

local SENT = '>i8i8c8I4I4BI4c0I4c0'
-- Of the notes, the chain is apart from what all these messages share.
local CANCELLED = '>BBc0i8i8c8I4I4BI4c0I4c0I2i8c0c0'
local CHAIN_BYTES = 8

-- `texts` are the stored records. Those that it cancels are replaced with `false`, and given to
-- `report(index, position, due_at, key, tag)`.
return function(serials, texts, wanted_tag, event, report)
  local pack, read, byte, sub = struct.pack, struct.unpack, string.byte, string.sub
  local cancelled, records = buffer.list(#texts), buffer.list(#texts)
  local positions = buffer.list(#texts)
  local watermark, count, sample = shard.meta.watermark, 0, { created_at = 0 }
  notes.add_event(sample, event, notes.UNMARKED)
  local shared_notes = sub(sample.notes, CHAIN_BYTES + 1)
  for index = 1, #texts do
    local text = texts[index]
    if text and byte(text, 2) == 0 then
      local due_at, created_at, expiry, size, body_bytes, flags, key, tag, payload_start =
        read(SENT, text)
      local has_key = flags % rust.HAS_TAG == rust.HAS_KEY
      local has_tag = flags % rust.EXPIRES >= rust.HAS_TAG
      if due_at > watermark and flags % rust.HAS_LANE < rust.HAS_NOTES
        and body_bytes <= rust.INLINE_BODY_BYTES
        and (not wanted_tag or has_tag and tag == wanted_tag)
        and not (has_key and key_index.is_listed_by_tag(key)) then
        local at = pack('>I6c7', due_at, serials[index])
        count = count + 1
        cancelled[count], positions[count], texts[index] = serials[index], at, false
        records[count] = pack(CANCELLED, 1, #at, at, due_at, created_at, expiry, size - body_bytes,
          0, flags + rust.HAS_NOTES, #key, key, #tag, tag, #sample.notes, created_at, shared_notes,
          sub(text, payload_start, #text - body_bytes))
        report(index, at, due_at, has_key and key, has_tag and tag)
      end
    end
  end
  shard.messages:put_all(cancelled, records)
  shard.timeline:remove_all(positions)
  finished.note_all(cancelled)
end
