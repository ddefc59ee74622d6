-- Cancels or moves messages. Each argument after the first five is a key or a serial.
--
-- Gives how many of these it has done, whether the next is a key with too many messages for one
-- call, and for each message its entry, its outcome and its record without the payload.

local delivery = require('delivery')
local groups = require('group')
local key_index = require('key_index')
local line = require('line')
local open = require('open')
local place = require('place')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local CANCELLED, RESCHEDULED, ALREADY_CANCELLED, TOO_LATE = 0, 1, 2, 3
local MESSAGES_PER_CALL = 2000

-- Gives the serials, the entry of each, the number of entries, and whether a key is too crowded.
local function select_messages(names, by_key, limit)
  local serials, entries = {}, {}
  if by_key then shard.keys:prefetch(names) end
  for entry, name in ipairs(names) do
    local room = limit - #serials
    local members = by_key and key_index.range(name, place.FIRST, place.PAST_LAST, room + 1)
      or { name }
    if #members > room then return serials, entries, entry - 1, entry == 1 end
    for _, member in ipairs(members) do
      serials[#serials + 1], entries[#serials + 1] = place.serial(member), entry - 1
    end
  end
  return serials, entries, #names, false
end

local function remove_by_force(message, all_groups)
  for _, group in ipairs(all_groups) do
    local held = open.load(group, message.serial)
    if held then delivery.forget(group, message.serial, held) end
  end
  shard.finished:set(message.serial, false)
  line.remove(message)
end

return serve(function(action, due_at, by, has_tag, tag)
  local all_groups = {}
  if action == 'force' then
    local live, doomed = groups.load_all()
    for _, group in ipairs(doomed) do table.insert(live, group) end
    all_groups = live
  elseif action == 'move' then
    line.watch()
  end

  local function change(message)
    if message.is_cancelled then return action ~= 'move' and ALREADY_CANCELLED end
    if shard.is_due(message.place) then
      if action == 'force' then remove_by_force(message, all_groups) end
      return TOO_LATE
    end
    if action == 'move' then
      line.move(message, tonumber(due_at))
      return RESCHEDULED
    end
    line.cancel(message)
    return CANCELLED
  end

  local names = { unpack(ARGV, shard.FIRST_ARGUMENT + 5) }
  local limit = math.ceil(MESSAGES_PER_CALL / math.max(#all_groups / 4, 1))
  local serials, entries, done, is_crowded = select_messages(names, by == 'key', limit)
  local changes = {}
  shard.messages:prefetch(serials)
  for index, serial in ipairs(serials) do
    local message = record.load(serial)
    local outcome = message and (has_tag == '0' or message.tag == tag) and change(message)
    if outcome then
      changes[#changes + 1] = struct.pack('>I2B', entries[index], outcome)
        .. message.text:sub(1, message.payload_start - 1)
    end
  end
  return { done, is_crowded, changes }
end)
