-- Redrives the dead letters with these names, in timeline order, or without a spread discards them.
--
-- Gives how many of the names it has come to, how many of those were dead letters, and whether the
-- topic has foreign ids.

local delivery = require('delivery')
local groups = require('group')
local history = require('history')
local names = require('names')
local open = require('open')
local position = require('position')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local function redrive(group, serial, held, spread_ms)
  held.attempt, held.next_attempt = 0, 1
  held.never_expires = held.never_expires or delivery.dead_reason(held) == rust.DeadReason.Expired
  local message = record.load(serial)
  if delivery.ask_for_key(group, serial, held, message and record.ordering_key(message)) then
    delivery.repeat_at(group, serial, held, shard.now + math.floor(math.random() * spread_ms))
  end
end

return serve_group(function(group, spread_ms, by)
  if shard.meta.moving then return nil, 'moving' end
  local first = shard.FIRST_ARGUMENT + 3
  local last = math.min(#ARGV, first + shard.step(#ARGV) - 1)
  local serials, letters, is_chosen = {}, {}, {}
  for index = first, last do serials[#serials + 1] = names.serial(ARGV[index]) or nil end
  open.prefetch(group, serials)
  for _, serial in ipairs(serials) do
    local held = open.load(group, serial)
    if held and held.stage == open.DEAD and not is_chosen[serial] then
      is_chosen[serial] = true
      table.insert(letters, held)
    end
  end
  table.sort(letters, function(a, b) return position.precedes(a.position, b.position) end)
  local resolve = spread_ms == '' and delivery.finish or redrive
  local kind = spread_ms == '' and rust.EventKind.Discarded or rust.EventKind.Redriven
  for _, held in ipairs(letters) do
    local serial = position.serial(held.position)
    history.note(group, serial, kind, shard.now, by)
    resolve(group, serial, held, tonumber(spread_ms))
    if not groups.is_before_cursor(group, held.position) then
      group.reach = position.later(group.reach or position.FIRST, position.after(held.position))
    end
  end
  return { last - first + 1, #letters, shard.meta.has_foreign or false }
end)
