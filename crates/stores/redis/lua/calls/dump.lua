-- Reads what a topic holds while it is leaving: see `dump.rs`.

local catch_up = require('catch_up')
local dedup = require('dedup')
local finished = require('finished')
local groups = require('group')
local history = require('history')
local open = require('open')
local page = require('page')
local position = require('position')
local progress = require('progress')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local STEP = 1000

local calls = {}

-- Gives each group's name, the position before which it has come to something, and the time at
-- which it starts if that is yet to come.
function calls.groups()
  local rows = {}
  for index, group in ipairs((groups.load_all())) do
    local cursor = group.cursor
    local starts_at = position.precedes(shard.frontier(), cursor) and position.time(cursor)
    rows[index] = { group.name, position.later(cursor, group.reach or cursor), starts_at }
  end
  return rows
end

function calls.checkpoints(after, limit)
  local start = shard.CHECKPOINT_NAMES
  local names = shard.queues:range(position.after(start .. after), start .. '\255', limit)
  for index, entry in ipairs(names) do names[index] = entry:sub(#start + 1) end
  return names
end

-- A list whose details are whether the message is due, and each group's progress.
local function list_messages(from, to, reach, limit, room)
  local live = groups.load_all()
  for _, group in ipairs(live) do
    if not catch_up.group(group) then return nil, 'again' end
  end
  reach = math.min(reach, math.ceil(2 * STEP / math.max(#live, 1)))

  local function prefetch(serials)
    for _, group in ipairs(live) do
      open.prefetch(group, serials)
      history.prefetch(group, serials)
    end
  end
  local function describe(message)
    local is_due, rows, bytes = shard.is_due(message.position), {}, 0
    for index, group in ipairs(is_due and live or {}) do
      local row, row_bytes = progress(group, message, true)
      rows[index], bytes = row, bytes + row_bytes
    end
    return { is_due, rows }, bytes
  end
  local positions = shard.timeline:range(from, to, reach)
  return page.list(positions, page.bounds(reach, limit, room), describe, prefetch)
end

-- The messages that were due when the topic began to leave.
function calls.due(from, ...)
  return list_messages(from, position.frontier_at(shard.meta.left_at), ...)
end

function calls.scheduled(from, ...)
  local start = position.frontier_at(shard.meta.left_at)
  return list_messages(position.later(from, start), position.PAST_LAST, ...)
end

-- Walks a set with times. `list(count)` gives the next members, their times, and their places if
-- those differ from the members. `describe(member, time)` gives an item and its size, or nothing.
--
-- Gives the items, and the time and the place where it stopped unless that is the end.
local function walk(list, hash, limit, room, describe)
  local step = shard.step(STEP)
  local members, times, places = list(step)
  local items, bytes = {}, 0
  hash:prefetch(members)
  for index, each in ipairs(members) do
    local item, size = describe(each, times[index])
    if item then items[#items + 1], bytes = item, bytes + size end
    if index == step or #items >= tonumber(limit) or bytes >= tonumber(room) then
      return { items, { times[index], (places or members)[index] } }
    end
  end
  return { items, false }
end

function calls.cancelled(time, place, limit, room)
  local function list(count) return finished.after(time, place, count) end
  return walk(list, shard.messages, limit, room, function(each, at)
    local message = record.load(each)
    if message and message.is_cancelled then return { each, message.text, at }, #message.text end
  end)
end

function calls.answers(time, field, limit, room)
  local function list(count) return shard.dedup_times:after(time, field, count) end
  return walk(list, shard.dedup, limit, room, function(each)
    local first = each:sub(1, 1) ~= rust.LOCK_MARK and dedup.recall(each, 0)
    if not first then return nil end
    local answer = dedup.pack_answer(rust.PublishOutcome.Duplicate, first)
    return { each, first.created_at, answer }, #each
  end)
end

return serve(function(call, ...)
  if shard.meta.moving ~= 'leaving' then return nil, 'not leaving' end
  return calls[call](...)
end)
