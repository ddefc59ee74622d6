-- Runs a call whose first argument names a group.

local catch_up = require('catch_up')
local groups = require('group')
local serve = require('serve')

return function(answer)
  return serve(function(name, ...)
    local group = groups.load(name)
    if not group then return nil, 'missing' end
    if not catch_up.group(group) then return nil, 'again' end
    return answer(group, ...)
  end)
end
