-- Cancels or moves messages. Each argument after the first five is a key or a serial. A key with
-- too many messages for one call comes alone, with the position to go on from.
--
-- Gives how many entries it has done, the position to go on from if the next is such a key, and for
-- each message its entry, the state that it was in, and its record without the payload.

local delivery = require('delivery')
local groups = require('group')
local key_index = require('key_index')
local open = require('open')
local position = require('position')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local timeline = require('timeline')

local MESSAGES_PER_CALL = 2000

-- This and the next give the serials, the entry of each, the entries done, and where to go on.
local function select_messages(names, by_key, limit)
  local serials, entries = {}, {}
  if by_key then shard.keys:prefetch(names) end
  for entry, name in ipairs(names) do
    local room = limit - #serials
    local members = by_key and key_index.range(name, position.FIRST, position.PAST_LAST, room + 1)
      or { name }
    if #members > room then return serials, entries, entry - 1, entry == 1 and position.FIRST end
    for _, member in ipairs(members) do
      serials[#serials + 1], entries[#serials + 1] = position.serial(member), entry - 1
    end
  end
  return serials, entries, #names, false
end

local function select_crowd(key, from, to, limit)
  local positions = key_index.range(key, from, to, limit)
  local go_on_from = #positions == limit and position.after(positions[limit])
  return position.serials(positions), {}, go_on_from and 0 or 1, go_on_from
end

local function remove_by_force(message, all_groups)
  for _, group in ipairs(all_groups) do
    local held = open.load(group, message.serial)
    if held then delivery.forget(group, message.serial, held) end
  end
  shard.finished:set(message.serial, false)
  timeline.remove(message)
end

return serve(function(action, due_at, by, has_tag, tag)
  local all_groups = {}
  due_at = tonumber(due_at)
  if action == 'force' then
    local live, deleted = groups.load_all()
    for _, group in ipairs(deleted) do table.insert(live, group) end
    all_groups = live
  elseif action == 'move' then
    timeline.watch()
  end

  local function change(message)
    if message.is_cancelled then return rust.MessageState.Cancelled end
    -- A message that has moved may be met again, so those that had the new time from the start are
    -- taken in a round of their own, before the rest.
    local has_new_time = action == 'move' and message.due_at == due_at
    if by == 'crowd' and has_new_time or by == 'crowd at new time' and not has_new_time then
      return nil
    end
    if shard.is_due(message.position) then
      if action == 'force' then remove_by_force(message, all_groups) end
      return rust.MessageState.Due
    end
    if action == 'move' then timeline.move(message, due_at) else timeline.cancel(message) end
    return rust.MessageState.Scheduled
  end

  local names = { unpack(ARGV, shard.FIRST_ARGUMENT + 5) }
  local limit = shard.step(math.ceil(MESSAGES_PER_CALL / math.max(#all_groups / 4, 1)))
  local serials, entries, done, go_on_from
  if by == 'crowd' then
    serials, entries, done, go_on_from = select_crowd(names[1], names[2], position.PAST_LAST, limit)
  elseif by == 'crowd at new time' then
    local from = position.later(names[2], position.at(due_at))
    local to = position.at(math.max(due_at, shard.meta.watermark) + 1)
    serials, entries, done, go_on_from = select_crowd(names[1], from, to, limit)
  else
    serials, entries, done, go_on_from = select_messages(names, by == 'key', limit)
  end
  local changes = {}
  shard.messages:prefetch(serials)
  for index, serial in ipairs(serials) do
    local message = record.load(serial)
    local state = message and (has_tag == '0' or message.tag == tag) and change(message)
    if state then
      changes[#changes + 1] = struct.pack('>I2B', entries[index] or 0, state)
        .. message.text:sub(1, message.payload_start - 1)
    end
  end
  return { done, go_on_from, changes }
end)
