-- Stores messages. After the two arguments below, each has its terms and its record, and then its
-- body if that is kept apart.
--
-- Answers for as many as it has come to. If a key has more scheduled messages than one call may
-- look at, the reply also says where the search goes on, and whether it has replaced any.

local key_index = require('key_index')
local line = require('line')
local place = require('place')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local ADD, KEEP = 0, 1
local CREATED, KEPT, REPLACED, DUPLICATE = 0, 1, 2, 3
local ANSWER = '>Bc7i8'
local TWINS_PER_CALL = 2000

local function read_entries()
  local entries, keys, dedup_fields, index = {}, {}, {}, shard.FIRST_ARGUMENT + 2
  while ARGV[index] do
    local entry = record.parse(ARGV[index + 1], 1)
    entry.hint, entry.tick, entry.rule, entry.dedup = struct.unpack('>I7I7BI4c0', ARGV[index])
    index = index + 2
    if record.has_body_apart(entry) then entry.body, index = ARGV[index], index + 1 end
    entries[#entries + 1] = entry
    if entry.key then keys[#keys + 1] = entry.key end
    if entry.dedup ~= '' then dedup_fields[#dedup_fields + 1] = entry.dedup end
  end
  shard.keys:prefetch(keys)
  shard.dedup:prefetch(dedup_fields)
  return entries
end

local function recall(entry)
  local first = entry.dedup ~= '' and shard.dedup:get(entry.dedup)
  if not first then return nil end
  local created_at, serial, due_at = struct.unpack('>i8c7i8', first)
  return shard.now < created_at + shard.meta.dedup_window_ms
    and struct.pack(ANSWER, DUPLICATE, serial, due_at)
end

local function answer_with(entry, outcome, message)
  if entry.dedup ~= '' then
    local _, created_at = struct.unpack('>i8i8', entry.text, entry.start)
    shard.dedup:set(entry.dedup, struct.pack('>i8c7i8', created_at, message.serial, message.due_at))
    shard.dedup_times:set(entry.dedup, string.format('%d', created_at))
    shard.need_upkeep(created_at + shard.meta.dedup_window_ms)
  end
  return struct.pack(ANSWER, outcome, message.serial, message.due_at)
end

-- Gives the answer, or nothing and the place to go on from.
local function publish(entry, search)
  if entry.rule ~= ADD and entry.key then
    local from = place.later(search.from, shard.frontier())
    local places = key_index.range(entry.key, from, place.PAST_LAST, TWINS_PER_CALL + 1)
    for index, at in ipairs(places) do
      if index > TWINS_PER_CALL then return nil, at end
      local twin = record.load(place.serial(at))
      if not twin.is_cancelled and twin.tag == entry.tag then
        if entry.rule == KEEP then return answer_with(entry, KEPT, twin) end
        line.remove(twin)
        search.has_replaced = true
      end
    end
    shard.spend(#places / 10)
  end
  line.add(entry, shard.next_serial(entry.hint), entry.body)
  return answer_with(entry, search.has_replaced and REPLACED or CREATED, entry)
end

return serve(function(from, has_replaced)
  local meta, answers = shard.meta, {}
  local search = { from = from, has_replaced = has_replaced == '1' }
  line.watch()
  for index, entry in ipairs(read_entries()) do
    if index > 1 and shard.is_tired() then break end
    local answer, go_on_from
    if entry.tick > 0 and entry.tick <= meta.tick then
      -- Another node has brought this tick from the outbox.
      answer = struct.pack(ANSWER, DUPLICATE, '\0\0\0\0\0\0\0', 0)
    else
      answer = recall(entry)
      if not answer then answer, go_on_from = publish(entry, search) end
      if not answer then return { table.concat(answers), go_on_from, search.has_replaced } end
      if entry.tick > 0 then meta.tick = entry.tick end
    end
    answers[index], search.from, search.has_replaced = answer, '', false
  end
  return { table.concat(answers), '', false }
end)
