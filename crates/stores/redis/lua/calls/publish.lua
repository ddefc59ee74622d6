-- Stores messages. After the argument below, each has its conditions and its record, and then its
-- body if that is kept apart. `chain` is what the last call gave for the first of them.
--
-- Answers for as many as it has come to. Of the next it gives the chain of any twins that it has
-- replaced already, and whether it is refused because other shards have a say in it.

local dedup = require('dedup')
local drafts = require('drafts')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local watch = require('watch')

local function read_entries()
  local entries, index = {}, shard.FIRST_ARGUMENT + 1
  while ARGV[index] do
    local entry = record.parse(ARGV[index + 1], 1)
    local hint, tick, offset = struct.unpack('>I7I7', ARGV[index])
    entry.hint = hint
    if tick > 0 then entry.tick = tick end
    drafts.read_conditions(entry, ARGV[index], offset)
    index = index + 2
    if record.has_body_apart(entry) then entry.body, index = ARGV[index], index + 1 end
    entries[#entries + 1] = entry
  end
  return entries
end

return serve(function(chain)
  local meta, entries, answers = shard.meta, read_entries(), {}
  -- A tick was saved before the move began.
  if meta.moving and not (entries[1] and entries[1].tick) then return nil, 'moving' end
  if not shard.takes_strays() then return { '', false, true } end
  drafts.prefetch(entries)
  watch.begin()
  if chain ~= '' then entries[1].chain = tonumber(chain) end
  for index, entry in ipairs(entries) do
    if index > 1 and shard.must_stop() then break end
    local outcome, answer
    if meta.scattering and not entry.tick and drafts.needs_other_shards(entry) then
      return { table.concat(answers), entry.chain or false, true }
    elseif entry.tick and entry.tick <= meta.tick then
      -- Another node has brought this tick from the outbox.
      outcome = rust.PublishOutcome.Duplicate
      answer = { serial = dedup.NO_SERIAL, due_at = 0 }
    else
      outcome, answer = drafts.publish(entry)
      if not outcome then return { table.concat(answers), entry.chain or false, false } end
      meta.tick = entry.tick or meta.tick
    end
    answers[index] = dedup.pack_answer(outcome, answer)
  end
  return { table.concat(answers), false, false }
end)
