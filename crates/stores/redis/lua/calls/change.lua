-- Cancels or moves messages. Each argument after the first eight is a key or a message's name. A
-- key with too many messages for one call comes alone, with the position to go on from.
--
-- Gives how many entries it has done, the position to go on from if the next is such a key, whether
-- other shards may have such messages too, and in one string what became of each message: see
-- `take_change` in `change.rs`.

local buffer = require('buffer')
local events = require('events')
local key_index = require('key_index')
local notes = require('notes')
local position = require('position')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local MESSAGES_PER_CALL = 2000

-- This and the next give the serials, the entry of each, the entries done, and where to go on.
local function select_messages(given, by_key, limit)
  local serials, entries, count = buffer.list(#given), buffer.list(#given), 0
  if by_key then shard.keys:prefetch(given) end
  for entry = 1, #given do
    local name, room = given[entry], limit - count
    local only = by_key and room > 0 and key_index.only(name)
    if only then
      count = count + 1
      serials[count], entries[count] = position.serial(only), entry - 1
    else
      local members = by_key and key_index.range(name, position.FIRST, position.PAST_LAST, room + 1)
        or { require('names').serial(name) or nil }
      if #members > room then return serials, entries, entry - 1, entry == 1 and position.FIRST end
      for _, member in ipairs(members) do
        count = count + 1
        serials[count], entries[count] = position.serial(member), entry - 1
      end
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
  require('timeline').remove(message)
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
    require('watch').begin()
  end

  local function change(message)
    if message.is_cancelled then return rust.MessageState.Cancelled end
    if notes.has_mark(message, marks) then return nil end
    if shard.is_due(message.position) then
      if action == 'force' then remove_by_force(message, all_groups) end
      return rust.MessageState.Due
    end
    local due_at, timeline = message.due_at, require('timeline')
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
  local changes, count = buffer.list(#serials), 0
  local function report(index, at, due_at, key, own_tag, state, id)
    local flags = (key and rust.HAS_KEY or 0) + (own_tag and rust.HAS_TAG or 0)
    key, own_tag, id, count = key or '', own_tag or '', id or '', count + 1
    changes[count] = struct.pack('>I2BBc0i8BI4c0I4c0Bc0', entries[index] or 0,
      state or rust.MessageState.Scheduled, #at, at, due_at, flags, #key, key, #own_tag, own_tag,
      #id, id)
  end
  local texts = shard.messages:fetch(serials)
  tag = has_tag == '1' and tag
  if not moves then require('cancel_bare')(serials, texts, tag, event, report) end
  for index = 1, #serials do
    local message = texts[index] and record.load(serials[index], texts[index])
    local at = message and message.position
    local state = message and (not tag or message.tag == tag) and change(message)
    if state then
      report(index, at, message.due_at, message.key, message.tag, state, notes.foreign_id(message))
    end
  end
  local may_be_elsewhere = shard.meta[scope == 'name' and 'has_foreign' or 'scattering']
  return { done, go_on_from, may_be_elsewhere and true or false, table.concat(changes) }
end)
