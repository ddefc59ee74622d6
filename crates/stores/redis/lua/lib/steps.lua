-- Applying one shard's part of a checkpoint's steps: see `steps.rs` for its bytes.

local drafts = require('drafts')
local events = require('events')
local key_index = require('key_index')
local names = require('names')
local position = require('position')
local record = require('record')
local shard = require('shard')
local timeline = require('timeline')
local watch = require('watch')

local ENTRIES_PER_CALL = 1000
local MESSAGES_PER_CALL = 2000

local steps = {}

-- Each entry has the offset of the next as its `after`.
local function read_entries(part, offset)
  local entries = {}
  while offset <= #part and #entries < ENTRIES_PER_CALL do
    local kind = part:byte(offset)
    local entry
    if kind == rust.StepKind.Publish then
      local hint, text, body, after = struct.unpack('>I7I4c0I4c0', part, offset + 1)
      entry = record.parse(text, 1)
      entry.hint, entry.body, offset = hint, body, drafts.read_conditions(entry, part, after)
    else
      local name, has_tag, tag, after = struct.unpack('>I4c0BI4c0', part, offset + 1)
      entry = kind == rust.StepKind.CancelName and { name = name } or { key = name }
      entry.tag, offset = has_tag == 1 and tag, after
    end
    entry.kind = kind
    entry.after, entries[#entries + 1] = offset, entry
  end
  return entries
end

-- This and the next return false if the entry takes another call.
local function publish(entry, progress)
  entry.chain = progress.chain or entry.chain
  local outcome = drafts.publish(entry)
  progress.chain = not outcome and entry.chain or nil
  if outcome == rust.PublishOutcome.Created or outcome == rust.PublishOutcome.Replaced then
    progress.published = progress.published + 1
  end
  return outcome ~= nil
end

local function cancel(entry, progress)
  local limit = shard.step(MESSAGES_PER_CALL)
  local members = { entry.name and names.serial(entry.name) or nil }
  if entry.key then
    local from = position.later(progress.from or position.FIRST, shard.frontier())
    members = key_index.range(entry.key, from, position.PAST_LAST, limit + 1)
  end
  progress.from, members[limit + 1] = members[limit + 1], nil
  for _, member in ipairs(members) do
    local message = record.load(position.serial(member))
    if message and not message.is_cancelled and not shard.is_due(message.position)
      and (not entry.tag or entry.tag == message.tag) then
      timeline.cancel(message, events.pack(rust.EventKind.Cancelled, shard.now))
      progress.cancelled = progress.cancelled + 1
    end
  end
  return not progress.from
end

local APPLY = {
  [rust.StepKind.Publish] = publish,
  [rust.StepKind.CancelKey] = cancel,
  [rust.StepKind.CancelName] = cancel,
  [rust.StepKind.RemoveTwins] = drafts.remove_twins,
}

function steps.begin(number)
  return { number = number, offset = 1, published = 0, cancelled = 0 }
end

-- Goes on from `progress`, and moves that on. Returns false if it takes another call.
function steps.apply(part, progress)
  local entries = read_entries(part, progress.offset)
  drafts.prefetch(entries)
  watch.begin()
  for index, entry in ipairs(entries) do
    if index > 1 and shard.must_stop() or not APPLY[entry.kind](entry, progress) then break end
    progress.offset = entry.after
  end
  return progress.offset > #part
end

return steps
