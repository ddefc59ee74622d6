-- Redrives the dead letters with these serials, in timeline order, or without a spread discards
-- them.
--
-- Gives how many of the serials it has come to, and how many of those were dead letters.

local delivery = require('delivery')
local open = require('open')
local position = require('position')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local function redrive(group, serial, held, spread_ms)
  held.attempt, held.next_attempt = 0, 1
  held.never_expires = held.never_expires or delivery.dead_reason(held) == rust.DeadReason.Expired
  local message = record.load(serial)
  if delivery.ask_for_key(group, serial, held, message and message.key) then
    delivery.repeat_at(group, serial, held, shard.now + math.floor(math.random() * spread_ms))
  end
end

return serve_group(function(group, spread_ms)
  local first = shard.FIRST_ARGUMENT + 2
  local serials = { unpack(ARGV, first, math.min(#ARGV, first + shard.step(#ARGV) - 1)) }
  local letters, is_chosen = {}, {}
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
  for _, held in ipairs(letters) do
    resolve(group, position.serial(held.position), held, tonumber(spread_ms))
  end
  return { #serials, #letters }
end)
