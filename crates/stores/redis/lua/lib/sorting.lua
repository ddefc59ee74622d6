-- Bringing what is ready into its lane: see `lane.rs` in `laterq_core`.

local cursor = require('cursor')
local delivery = require('delivery')
local groups = require('group')
local lanes = require('lanes')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local shard = require('shard')
local tenants = require('tenants')

local sorting = {}

-- Returns whether that was all of them.
function sorting.sort_repeats(group)
  local limit = shard.step(rust.SORTED_AT_ONCE)
  local serials = position.serials(open.list(group, open.REPEAT, limit, shard.now))
  open.prefetch(group, serials)
  for _, serial in ipairs(serials) do
    open.restage(group, serial, open.load(group, serial), open.SORTED_REPEAT)
  end
  if serials[1] then groups.note_lane_time(group) end
  return #serials < limit
end

-- Gives how many messages the cursor has passed.
local function sort_timeline(group, limit)
  local positions, is_replay = ready.ahead(group, limit), groups.is_replaying(group)
  local serials, is_ordered = position.serials(positions), groups.rules(group).ordered
  local texts, taken, names, holders = shard.messages:fetch(serials), {}, {}, {}
  if is_replay then open.prefetch(group, serials) end
  for index, serial in ipairs(serials) do
    local message = record.load(serial, texts[index])
    if not message then
      shard.timeline:set(positions[index], false)
    elseif cursor.wants(group, message, is_replay) then
      local held, key = open.new(message), is_ordered and record.ordering_key(message)
      taken[#taken + 1], names[#names + 1] = { serial, held, key }, (held.lane or ''):sub(2)
      if key then holders[#holders + 1] = delivery.holder_field(group, key) end
    end
  end
  tenants.prefetch(group, names)
  shard.state:prefetch(holders)
  for _, each in ipairs(taken) do
    local serial, held, key = each[1], each[2], each[3]
    if delivery.ask_for_key(group, serial, held, key) then
      open.enter(group, serial, held, open.SORTED)
    end
  end
  if positions[1] then cursor.pass(group, positions[#positions]) end
  return #positions
end

-- Sorts one step, and leaves the rest to upkeep. Gives the number of messages, if it left some.
function sorting.step(group)
  local limit = shard.step(rust.SORTED_AT_ONCE)
  local has_more = not sorting.sort_repeats(group)
  has_more = groups.sorts(group) and sort_timeline(group, limit) == limit or has_more
  if has_more then shard.need_upkeep(shard.now) end
  if has_more ~= (group.is_sorting or false) then
    group.is_sorting, group.is_changed = has_more, true
  end
  return has_more and limit
end

-- Makes the lanes fit to choose from. Returns false if that takes another call.
function sorting.prepare(group)
  if not lanes.unpark(group) then return false end
  local sorted = sorting.step(group)
  -- Long records make short steps.
  local owed = sorted and (group.sorting_owed or rust.SORTED_AT_ONCE) - sorted or 0
  if owed > 0 or group.sorting_owed then
    group.sorting_owed, group.is_changed = owed > 0 and owed, true
  end
  -- Handing out has a budget of its own, or a backlog would leave it none.
  shard.work = 0
  return owed <= 0
end

return sorting
