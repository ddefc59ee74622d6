-- A group on one shard: a cursor, before which it has taken up every message, and what is open.

local position = require('position')
local shard = require('shard')

local group = {}
local loaded = {}

-- What is stored of a group, in order.
local FIELDS = {
  'number', 'born', 'seek', 'is_paused', 'cursor', 'furthest', 'leased', 'behind', 'latest',
  'tokens', 'filled_at', 'is_clearing', 'rewind_from',
}

-- Begins the name of a deleted group until upkeep has cleared it. No other name can.
group.DELETED = '~'

local function track(name, self)
  self.name, self.prefix = name, struct.pack('>I4', self.number)
  self.open_prefix, self.rules_field = 'o' .. self.prefix, 'r' .. self.prefix
  loaded[#loaded + 1] = self
  return self
end

local function decode(name, stored)
  local self, values = {}, cmsgpack.unpack(stored)
  for index, field in ipairs(FIELDS) do self[field] = values[index] end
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

function group.create(name, born, cursor)
  local meta = shard.meta
  meta.group_number = meta.group_number + 1
  return track(name, {
    number = meta.group_number, born = born, cursor = cursor, furthest = position.FIRST,
    leased = 0, behind = 0, latest = shard.now, is_changed = true,
    tokens = 1, filled_at = shard.now + shard.micros / 1000,
  })
end

function group.mark_deleted(self)
  shard.groups:set(self.name, false)
  self.name, self.is_clearing, self.is_changed = group.DELETED .. self.number, true, true
  shard.note_skipped(self.cursor)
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

function group.is_before_cursor(self, at)
  return position.precedes(at, self.cursor)
end

function group.wake_by(self, at)
  self.wake_at = math.min(self.wake_at or at, at)
end

table.insert(shard.savers, function()
  for _, self in ipairs(loaded) do
    if not self.is_erased and (self.is_changed or shard.is_stand_in) then
      local values = {}
      for index, field in ipairs(FIELDS) do values[index] = self[field] or false end
      shard.groups:set(self.name, cmsgpack.pack(values))
    end
    if self.wake_at then shard.wake(math.max(self.wake_at, shard.now), self.name) end
  end
end)

return group
