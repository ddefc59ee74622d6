-- Cancels or moves messages. Each argument after the first eight is a key or a message's name. A
-- key with too many messages for one call comes alone, with the position to go on from.
--
-- Gives how many entries it has done, the position to go on from if the next is such a key, whether
-- other shards may have such messages too, and for each message its entry, the state and the
-- position that it had, and its record without the payload.

local events = require('events')
local key_index = require('key_index')
local names = require('names')
local notes = require('notes')
local position = require('position')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local timeline = require('timeline')

local MESSAGES_PER_CALL = 2000

-- This and the next give the serials, the entry of each, the entries done, and where to go on.
local function select_messages(given, by_key, limit)
  local serials, entries = {}, {}
  if by_key then shard.keys:prefetch(given) end
  for entry, name in ipairs(given) do
    local room = limit - #serials
    local members = by_key and key_index.range(name, position.FIRST, position.PAST_LAST, room + 1)
      or { names.serial(name) or nil }
    if #members > room then return serials, entries, entry - 1, entry == 1 and position.FIRST end
    for _, member in ipairs(members) do
      serials[#serials + 1], entries[#serials + 1] = position.serial(member), entry - 1
    end
  end
  return serials, entries, #given, false
end

local function select_crowd(key, from, limit)
  local positions = key_index.range(key, from, position.PAST_LAST, limit)
  local go_on_from = #positions == limit and position.after(positions[limit])
  return position.serials(positions), {}, go_on_from and 0 or 1, go_on_from
end

local function remove_by_force(message, all_groups)
  local delivery, history, open = require('delivery'), require('history'), require('open')
  for _, group in ipairs(all_groups) do
    local held = open.load(group, message.serial)
    if held then delivery.forget(group, message.serial, held) end
    history.erase(group, message.serial)
  end
  shard.finished:set(message.serial, false)
  timeline.remove(message)
end

-- `amount` is the new due time, or what to shift by. A mark of 0 is none.
return serve(function(action, amount, mark, crowd_mark, by, scope, has_tag, tag)
  if shard.meta.moving then return nil, 'moving' end
  local all_groups, moves = {}, action == 'move' or action == 'shift'
  local kind = moves and rust.EventKind.Rescheduled or rust.EventKind.Cancelled
  local event = events.pack(kind, shard.now, by)
  local marks = { given = tonumber(mark), of_crowd = moves and tonumber(crowd_mark) or 0 }
  amount = tonumber(amount)
  if action == 'force' then
    local live, deleted = require('group').load_all()
    for _, group in ipairs(deleted) do table.insert(live, group) end
    all_groups = live
  elseif moves then
    timeline.watch()
  end

  local function change(message)
    if message.is_cancelled then return rust.MessageState.Cancelled end
    if notes.has_mark(message, marks) then return nil end
    if shard.is_due(message.position) then
      if action == 'force' then remove_by_force(message, all_groups) end
      return rust.MessageState.Due
    end
    local due_at = message.due_at
    if moves then
      -- See `NewDue::instead_of`.
      local shifted = math.max(due_at + amount, math.min(rust.EARLIEST_DUE_AT, due_at))
      timeline.move(message, action == 'shift' and shifted or amount, marks, event)
    else
      timeline.cancel(message, event)
    end
    return rust.MessageState.Scheduled
  end

  local given = { unpack(ARGV, shard.FIRST_ARGUMENT + 8) }
  local limit = shard.step(math.ceil(MESSAGES_PER_CALL / math.max(#all_groups / 4, 1)))
  local serials, entries, done, go_on_from
  if scope == 'crowd' then
    serials, entries, done, go_on_from = select_crowd(given[1], given[2], limit)
  else
    serials, entries, done, go_on_from = select_messages(given, scope == 'key', limit)
  end
  local changes = {}
  shard.messages:prefetch(serials)
  for index, serial in ipairs(serials) do
    local message = record.load(serial)
    local at = message and message.position
    local state = message and (has_tag == '0' or message.tag == tag) and change(message)
    if state then
      changes[#changes + 1] = struct.pack('>I2BBc0', entries[index] or 0, state, #at, at)
        .. message.text:sub(1, message.payload_start - 1)
    end
  end
  local may_be_elsewhere = shard.meta[scope == 'name' and 'has_foreign' or 'scattering']
  return { done, go_on_from, may_be_elsewhere and true or false, changes }
end)
