-- Stores messages. After the argument below, each has its conditions and its record, and then its
-- body if that is kept apart.
--
-- Answers for as many as it has come to, and says whether the next has replaced some already.

local drafts = require('drafts')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local timeline = require('timeline')

local ANSWER = '>Bc7i8'

local function read_entries()
  local entries, index = {}, shard.FIRST_ARGUMENT + 1
  while ARGV[index] do
    local entry = record.parse(ARGV[index + 1], 1)
    entry.hint, entry.tick, entry.rule, entry.dedup = struct.unpack('>I7I7BI4c0', ARGV[index])
    index = index + 2
    if record.has_body_apart(entry) then entry.body, index = ARGV[index], index + 1 end
    entries[#entries + 1] = entry
  end
  return entries
end

return serve(function(has_replaced)
  local meta, entries, answers = shard.meta, read_entries(), {}
  drafts.prefetch(entries)
  timeline.watch()
  if has_replaced == '1' then entries[1].has_replaced = true end
  for index, entry in ipairs(entries) do
    if index > 1 and shard.must_stop() then break end
    if entry.tick > 0 and entry.tick <= meta.tick then
      -- Another node has brought this tick from the outbox.
      answers[index] = struct.pack(ANSWER, rust.PublishOutcome.Duplicate, '\0\0\0\0\0\0\0', 0)
    else
      local outcome, message = drafts.publish(entry)
      if not outcome then return { table.concat(answers), entry.has_replaced or false } end
      answers[index] = struct.pack(ANSWER, outcome, message.serial, message.due_at)
      if entry.tick > 0 then meta.tick = entry.tick end
    end
  end
  return { table.concat(answers), false }
end)
