-- A group on one shard: a cursor, before which it has taken up every message, and what is open.

local position = require('position')
local shard = require('shard')

local group = {}
local loaded = {}

-- What is stored of a group, in order.
local FIELDS = {
  'number', 'born', 'seek', 'is_paused', 'cursor', 'furthest', 'leased', 'behind', 'latest',
  'tokens', 'filled_at', 'is_clearing', 'rewind_from',
  -- Its history: see `history.lua`. `reach` lies past what it has revived ahead of the cursor.
  'known_from', 'skips', 'has_events', 'reach',
  -- Its lanes. `limits` differs for each pair of tenant limits.
  'sorted', 'tenants_leased', 'tenants_behind', 'limits', 'limits_leases', 'turns', 'lane_time',
  'is_sorting', 'sorting_owed', 'is_unparking', 'has_rates', 'gate', 'latest_pass',
}

-- Begins the name of a deleted group until upkeep has cleared it. No other name can.
group.DELETED = '~'

local function track(name, self)
  self.name, self.prefix = name, struct.pack('>I4', self.number)
  self.open_prefix, self.rules_field = 'o' .. self.prefix, 'r' .. self.prefix
  if not self.known_from then
    -- It is new, or of format 1, which kept no history.
    self.known_from, self.skips = self.cursor, {}
    self.sorted, self.tenants_leased, self.tenants_behind = 0, 0, 0
  end
  loaded[#loaded + 1] = self
  return self
end

local function decode(name, stored)
  local self, values = {}, cmsgpack.unpack(stored)
  for index = 1, #values do self[FIELDS[index]] = values[index] or nil end
  return track(name, self)
end

function group.load(name)
  local stored = shard.groups:get(name)
  return stored and decode(name, stored)
end

-- Gives the live groups, and the deleted ones.
function group.load_all()
  local live, deleted, stored = {}, {}, redis.call('HGETALL', shard.groups.key)
  for index = 1, #stored, 2 do
    local name = stored[index]
    local list = name:sub(1, 1) == group.DELETED and deleted or live
    table.insert(list, decode(name, stored[index + 1]))
  end
  return live, deleted
end

function group.create(name, born)
  local meta = shard.meta
  meta.group_number = meta.group_number + 1
  return track(name, {
    number = meta.group_number, born = born, cursor = position.FIRST, furthest = position.FIRST,
    leased = 0, behind = 0, latest = shard.now, is_changed = true,
    tokens = 1, filled_at = shard.now + shard.micros / 1000,
  })
end

function group.mark_deleted(self)
  shard.groups:set(self.name, false)
  self.name, self.is_clearing, self.is_changed = group.DELETED .. self.number, true, true
  shard.note_skipped(self.cursor)
  -- The cursor now tells how far its history has been erased.
  self.cursor, self.furthest = position.FIRST, position.later(self.furthest, self.cursor)
end

function group.erase(self)
  shard.groups:set(self.name, false)
  shard.state:set(self.rules_field, false)
  self.is_erased = true
end

-- The settings that a script needs: see `rules` in `definition.rs`.
function group.rules(self)
  if not self.rules then self.rules = cjson.decode(shard.state:get(self.rules_field)) end
  return self.rules
end

function group.sorts(self)
  return shard.meta.has_lanes or self.limits
end

-- A group that does not sort may still have messages in a lane, as when its limits were lifted.
function group.uses_lanes(self)
  return group.sorts(self) or self.sorted > 0
end

-- Notes that the lanes rely on the clock having reached the present.
function group.note_lane_time(self)
  self.lane_time, self.is_changed = shard.now, true
end

function group.is_before_cursor(self, at)
  return position.precedes(at, self.cursor)
end

-- Only a replay can come to a message that the group knows already.
function group.is_replaying(self)
  return position.precedes(self.cursor, self.furthest)
end

function group.wake_by(self, at)
  self.wake_at = math.min(self.wake_at or at, at)
end

table.insert(shard.savers, function()
  for _, self in ipairs(loaded) do
    if not self.is_erased and (self.is_changed or shard.is_stand_in) then
      local values = {}
      for index = 1, #FIELDS do values[index] = self[FIELDS[index]] or false end
      while values[#values] == false do values[#values] = nil end
      shard.groups:set(self.name, cmsgpack.pack(values))
    end
    if self.wake_at then shard.wake(math.max(self.wake_at, shard.now), self.name) end
  end
end)

return group
