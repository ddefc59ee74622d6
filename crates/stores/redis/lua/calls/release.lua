-- Takes back the leases of a receive whose reply reached nobody. That spends no attempt.
--
-- Gives whether there were any.

local delivery = require('delivery')
local open = require('open')
local serve_group = require('serve_group')

return serve_group(function(group, lease)
  local has_found = false
  open.visit_timer(group, lease, function(serial, held)
    delivery.snooze(group, serial, held, 0)
    has_found = true
  end)
  return has_found
end)
